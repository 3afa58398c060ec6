/* Sums, maxima and minima: of a whole tensor, of each repeat, of each block and of each pair. */
#include "internal.h"

#include <math.h>

/* A long double holds any element exactly. An index below zero stands for no element at all. */
struct partial {
    long double value;
    int64_t index;
};

/* The first of equal extremes wins, and so does the first NaN. */
static struct partial combined(const struct ac_vector *call, struct partial a, struct partial b)
{
    int type = call->src[0].type;
    if (a.index < 0 || b.index < 0) {
        return a.index < 0 ? b : a;
    }
    if (call->mode == AC_ADD) {
        a.value = is_real(type) ? rounded(type, a.value + b.value) : a.value + b.value;
        return a;
    }
    bool keeps = call->mode == AC_MAX ? a.value >= b.value : a.value <= b.value;
    return keeps || isnan(a.value) ? a : b;
}

/* Neighbours are added in pairs, then their sums, and so on. `count` is a power of two. */
static struct partial tree(const struct pass *pass, const union lanes *lanes, int first, int count)
{
    int type = pass->call->src[0].type;
    if (first >= pass->count || (count == 1 && !is_selected(pass, first))) {
        return (struct partial){0, -1};
    }
    if (count == 1) {
        long double integer = lanes->integer[first];
        return (struct partial){is_real(type) ? lanes->real[first] : integer, first};
    }
    return combined(pass->call, tree(pass, lanes, first, count / 2),
                    tree(pass, lanes, first + count / 2, count / 2));
}

static uint64_t bits_of(int type, long double value)
{
    union lanes lanes;
    uint64_t bits = 0;
    if (is_real(type)) {
        lanes.real[0] = value;
    } else {
        lanes.integer[0] = value;
    }
    narrow(type, &lanes, &bits, 1);
    return bits;
}

static void put(const struct ac_vector *call, int64_t offset, uint64_t bits, int size)
{
    require_aligned(call->name, call->dst.at, size);
    memcpy(local_bytes(call->name, moved(call->dst.at, offset), size, true), &bits, size);
}

/* Writes result number `position`, laid out as options[0] says. An index is stored as bits. */
static void put_result(const struct ac_vector *call, int64_t position, struct partial result)
{
    int size = call->dst.width / 8, order = call->options[0];
    uint64_t value = bits_of(call->dst.type, result.value);
    if (result.index < 0) {
        return;
    }
    core->registers.reduced_value = value;
    core->registers.reduced_index = result.index;
    if (order == AC_ONLY_VALUE) {
        put(call, position * size, value, size);
    } else if (order == AC_ONLY_INDEX) {
        put(call, position * 4, result.index, 4);
    } else {
        put(call, (2 * position + (order == AC_INDEX_VALUE)) * size, value, size);
        put(call, (2 * position + (order == AC_VALUE_INDEX)) * size, result.index, size);
    }
}

void reduce(const struct ac_vector *call)
{
    const struct ac_operand *source = &call->src[0];
    if (source->type == AC_OPAQUE) {
        fail("emulator.unsupported", call->name, "is not implemented for this element type");
    }
    struct pass pass = first_pass(call, source->width);
    struct partial total = {0, -1};
    int groups = call->operation == AC_REDUCE_BLOCKS  ? REPEAT / BLOCK
                 : call->operation == AC_REDUCE_PAIRS ? pass.full / 2
                                                      : 1;
    while (next_pass(&pass)) {
        union lanes lanes;
        load(&pass, source, source->type, &lanes);
        for (int group = 0, size = pass.full / groups; group < groups; ++group) {
            struct partial result = tree(&pass, &lanes, group * size, size);
            if (call->operation != AC_REDUCE_ALL) {
                put_result(call, pass.index * call->dst.repeat_stride * groups + group, result);
            }
            result.index += result.index < 0 ? 0 : pass.index * pass.full;
            total = combined(call, total, result);
        }
    }
    if (call->operation == AC_REDUCE_ALL) {
        put_result(call, 0, total);
    } else if (total.index >= 0) {
        core->registers.reduced_value = bits_of(call->dst.type, total.value);
        core->registers.reduced_index = total.index;
    }
}
