/* Ascend C for the vector cores: what kernel_operator.h stands for. */
#pragma once

#include "kernel/arithmetic.h"
#include "kernel/composites.h"
#include "kernel/copies.h"
#include "kernel/entry.h"
#include "kernel/maths.h"
#include "kernel/printing.h"
#include "kernel/queues.h"
#include "kernel/rearrangements.h"
#include "kernel/reductions.h"
#include "kernel/selection.h"
#include "kernel/synchronization.h"
#include "kernel/tensor_lists.h"
#include "kernel/utilities.h"
#include "launcher.h"
#include "template_keys.h"
