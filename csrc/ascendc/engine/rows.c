/* The library's functions of a whole row. The options are the number of rows, the elements from one
 * row's start to the next, and how many of those count. */
#include "internal.h"

#include <math.h>

static double values[MAX_UB / 2];

static void get_row(const struct ac_vector *call, int64_t row)
{
    const struct ac_operand *from = &call->src[0];
    int64_t size = from->width / 8, count = call->options[2];
    struct ac_local at = moved(from->at, row * call->options[1] * size);
    require_aligned(call->name, at, BLOCK);
    const uint8_t *bytes = local_bytes(call->name, at, count * size, false);
    for (int64_t i = 0; i < count; ++i) {
        union lanes lanes;
        widen(from->type, bytes + i * size, &lanes, 1);
        values[i] = lanes.real[0];
    }
}

static void put(const struct ac_vector *call, const struct ac_operand *to, int64_t index,
                double value)
{
    union lanes lanes;
    int64_t size = to->width / 8;
    lanes.real[0] = value;
    require_aligned(call->name, to->at, BLOCK);
    narrow(to->type, &lanes, local_bytes(call->name, moved(to->at, index * size), size, true), 1);
}

static void fill_block(const struct ac_vector *call, const struct ac_operand *to, int64_t row,
                       double value)
{
    for (int64_t count = to->width ? BLOCK * 8 / to->width : 0, i = 0; i < count; ++i) {
        put(call, to, row * count + i, value);
    }
}

/* src[1] and src[2], if given, get a block for each row: its sum, and its maximum. */
static void softmax(const struct ac_vector *call, int64_t row, int64_t count)
{
    double highest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; ++i) {
        highest = fmax(highest, values[i]);
    }
    for (int64_t i = 0; i < count; ++i) {
        sum += values[i] = exp(values[i] - highest);
    }
    for (int64_t i = 0; i < count; ++i) {
        put(call, &call->dst, row * call->options[1] + i, values[i] / sum);
    }
    fill_block(call, &call->src[1], row, sum);
    fill_block(call, &call->src[2], row, highest);
}

static void mean(const struct ac_vector *call, int64_t row, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) {
        sum += values[i];
    }
    put(call, &call->dst, row, sum / count);
}

void compute_rows(const struct ac_vector *call)
{
    if (!is_real(call->src[0].type) || !is_real(call->dst.type)) {
        fail("emulator.unsupported", call->name, "is not implemented for this element type");
    }
    for (int64_t row = 0; row < call->options[0]; ++row) {
        get_row(call, row);
        (call->operation == AC_SOFTMAX ? softmax : mean)(call, row, call->options[2]);
    }
}
