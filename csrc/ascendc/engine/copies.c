/* DataCopy and DataCopyPad: rows of bytes between global memory and the unified buffer. */
#include "internal.h"

static struct ac_global global_row(const struct ac_side *side, int64_t row)
{
    return (struct ac_global){side->global.address + row * side->pitch, side->global.region};
}

static uint8_t *local_row(const struct ac_copy *call, const struct ac_side *side, int64_t row,
                          int64_t size)
{
    require_aligned(call->name, side->local, BLOCK);
    return local_bytes(call->name, moved(side->local, row * side->pitch), size, side == &call->dst);
}

static void fill(const struct ac_copy *call, uint8_t *start, uint8_t *end, const uint8_t *first)
{
    const uint8_t *value = call->filler == AC_FILL_FIRST ? first : (const uint8_t *)&call->value;
    for (int64_t i = 0; i < end - start; ++i) {
        start[i] = call->filler == AC_FILL_NOTHING ? JUNK : value[i % MIN(call->element_size, 8)];
    }
}

/* A row in UB always takes whole blocks. */
static void copy_in(const struct ac_copy *call, int64_t row)
{
    int64_t size = ROUND_UP(call->left + call->length + call->right, BLOCK);
    uint8_t *start = local_row(call, &call->dst, row, size), *data = start + call->left;
    read_global(call->name, global_row(&call->src, row), data, call->length);
    fill(call, start, data, data);
    fill(call, data + call->length, start + size, data);
}

static void copy_out(const struct ac_copy *call, int64_t row)
{
    const uint8_t *data = local_row(call, &call->src, row, call->length);
    if (core->registers.atomic_operation == AC_MOVE) {
        write_global(call->name, global_row(&call->dst, row), data, call->length);
    } else {
        accumulate_global(call->name, global_row(&call->dst, row), data, call->length);
    }
}

void copy(const struct ac_copy *call)
{
    check_copy_limits(call);
    if (call->dropped) {
        report("kernel.dropped-tail", call->name, NULL,
               "is asked for %" PRId64 " bytes, and moves only the %" PRId64
               " that fill whole blocks",
               call->length + call->dropped, call->length);
    }
    for (int64_t row = 0; row < call->rows && call->length > 0; ++row) {
        if (call->src.is_global) {
            copy_in(call, row);
        } else if (call->dst.is_global) {
            copy_out(call, row);
        } else {
            const uint8_t *data = local_row(call, &call->src, row, call->length);
            memmove(local_row(call, &call->dst, row, call->length), data, call->length);
        }
    }
}
