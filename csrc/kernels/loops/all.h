/* Every loop, compiled for the instruction set of the file that includes this. */
#include "floats.h"

#include "arithmetic.h"
#include "products.h"
#include "quantize.h"
#include "random.h"
#include "scatter.h"
#include "select.h"

#include "exponentials.h"

#define LOOPS(name)                                                                                \
    {name,         philox,      interleave,     distribute,  to_float, quantize,                   \
     widen_bounds, add_offsets, select_offsets, select_true, move,     recode,                     \
     combine,      gate,        softmax,        multiply_thin}
