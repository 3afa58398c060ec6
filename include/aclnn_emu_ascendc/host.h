/* What an msopgen project's op_host uses: the operator's definition, and its tiling. */
#pragma once

/* Projects get these standard headers through the vendor's, and rely on it. */
#include <array>
#include <cmath>
#include <iostream>
#include <limits>
#include <numeric>
#include <sstream>
#include <unordered_map>

#include "../securec.h"
#include "host/definition.h"
#include "host/platform.h"
#include "host/scratch_sizes.h"
#include "host/softmax.h"
#include "host/tiling_data.h"
#include "host/type_names.h"
