/* Where the elements of a `struct weight` lie. */
#pragma once
#include "view.h"

INLINE int64_t bytes_of(enum dtype dtype, int64_t count)
{
    int size = dtype == DT_FLOAT ? 4 : dtype == DT_INT8 ? 1 : 2;
    return dtype == DT_INT4 ? count >> 1 : count * size;
}

/* The byte offset of a position in a line. */
INLINE int64_t along_line(enum dtype dtype, const struct weight *weight, int64_t position)
{
    int64_t strip = position >> weight->strip_shift;
    return strip * weight->strip_step + bytes_of(dtype, position - (strip << weight->strip_shift));
}
