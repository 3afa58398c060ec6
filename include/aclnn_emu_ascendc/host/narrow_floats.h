/* The repositories' floats of 16 bits, for tiling. */
#pragma once

#include "../kernel/numbers.h"

namespace Ops::Base {
using fp16_t = ::half;
using bfloat16 = ::bfloat16_t;
}  // namespace Ops::Base
