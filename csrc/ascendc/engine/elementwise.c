/* Vector calls in which each result depends on the sources' elements at its own place. */
#include "internal.h"

static bool holds(int comparison, int type, const union lanes *operands, int lane)
{
    double a = operands[0].real[lane], b = operands[1].real[lane];
    if (!is_real(type)) {
        int64_t x = operands[0].integer[lane], y = operands[1].integer[lane];
        a = type == AC_U64 ? (uint64_t)x > (uint64_t)y : x > y;
        b = x != y && !a;
    }
    const bool answers[] = {[AC_LT] = a < b,  [AC_GT] = a > b,  [AC_EQ] = a == b,
                            [AC_LE] = a <= b, [AC_GE] = a >= b, [AC_NE] = a != b};
    return answers[comparison];
}

/* The bytes that hold a bit for each lane of this repeat, lowest bit first. */
static uint8_t *bits_of(const struct pass *pass, struct ac_local at, int64_t repeat, int is_written)
{
    require_aligned(pass->call->name, at, BLOCK);
    return local_bytes(pass->call->name, moved(at, repeat * pass->full / 8), (pass->count + 7) / 8,
                       is_written);
}

static void compare(const struct pass *pass, int type, const union lanes *operands)
{
    uint8_t *bits = bits_of(pass, pass->call->dst.at, pass->index, true);
    memset(bits, 0, (pass->count + 7) / 8);
    for (int lane = 0; lane < pass->count; ++lane) {
        bool is_set = is_selected(pass, lane) && holds(pass->call->mode, type, operands, lane);
        bits[lane / 8] |= is_set << lane % 8;
    }
}

/* The buffer kernels compare whole repeats only, whatever the count or the mask. */
static void compare_whole_repeats(struct pass *pass)
{
    int64_t tail = pass->total % pass->full;
    if (pass->total == AC_BY_MASK) {
        pass->count = pass->full;
        pass->has_holes = false;
    } else if (pass->call->count == AC_BY_MASK) {
        pass->total = ROUND_UP(pass->total, pass->full);
    } else if (tail) {
        report("kernel.dropped-tail", pass->call->name, NULL,
               "is asked for %" PRId64 " elements, and compares only the %" PRId64
               " that fill whole repeats of 256 bytes", pass->total, pass->total - tail);
        pass->total -= tail;
    }
}

/* Mode 0 uses the first repeat's bits for every repeat. */
static void select_lanes(const struct pass *pass, union lanes *operands)
{
    const struct ac_vector *call = pass->call;
    const uint8_t *bits = bits_of(pass, call->src[2].at, call->mode ? pass->index : 0, false);
    for (int lane = 0; lane < pass->count; ++lane) {
        operands[0].integer[lane] = operands[!(bits[lane / 8] >> lane % 8 & 1)].integer[lane];
    }
}

static void progress(const struct pass *pass, int type, union lanes *operands)
{
    for (int lane = 0; lane < pass->count; ++lane) {
        int64_t position = pass->index * pass->full + lane;
        if (is_real(type)) {
            operands[0].real[lane] += position * operands[1].real[lane];
        } else {
            operands[0].integer[lane] += position * operands[1].integer[lane];
        }
    }
}

static int type_of(const struct ac_vector *call, const struct ac_operand *operand)
{
    if (call->operation < AC_ADD && operand->width >= 8 && operand->width <= 64) {
        return unsigned_type(operand->width);
    }
    if (operand->type == AC_OPAQUE) {
        fail("emulator.unsupported", call->name, "is not implemented for this element type");
    }
    return operand->type;
}

/* The vector unit reads well ahead of its writes, and kernels rely on it. So a counted call reads
 * from a copy of any source that its own results would overwrite too early. */
static const uint8_t *saved_source(const struct ac_vector *call, int which)
{
    static uint8_t copies[3][MAX_UB];
    const struct ac_operand *source = &call->src[which];
    int64_t size = call->count * source->width / 8, ahead = call->dst.at.offset - source->at.offset;
    bool is_wider = call->dst.width > source->width;
    bool meets = ahead < size && -ahead < call->count * call->dst.width / 8;
    if (size <= 0 || source->is_scalar || !meets || !(ahead > 0 || is_wider)) {
        return NULL;
    }
    require_aligned(call->name, source->at, BLOCK);
    return memcpy(copies[which], local_bytes(call->name, source->at, size, false), size);
}

static void run_pass(const struct pass *pass, int source_count, const uint8_t *const *saved)
{
    const struct ac_vector *call = pass->call;
    union lanes operands[3];
    int type = type_of(call, &call->src[0]);
    for (int i = 0; i < source_count; ++i) {
        const struct ac_operand *source = &call->src[i];
        if (saved[i]) {
            int64_t start = pass->index * pass->full * source->width / 8;
            widen(type_of(call, source), saved[i] + start, &operands[i], pass->count);
        } else {
            load(pass, source, type_of(call, source), &operands[i]);
        }
    }
    switch (call->operation) {
    case AC_COMPARE: compare(pass, type, operands); return;
    case AC_MOVE: break;
    case AC_SELECT: select_lanes(pass, operands); break;
    case AC_PROGRESSION: progress(pass, type, operands); break;
    case AC_CAST:
        convert(type_of(call, &call->dst), type, call->mode, operands, pass->count);
        break;
    default: compute(call, type, operands, pass->count);
    }
    store(pass, &call->dst, type_of(call, &call->dst), operands);
}

void elementwise(const struct ac_vector *call)
{
    bool is_comparison = call->operation == AC_COMPARE;
    struct pass pass =
        first_pass(call, MAX(call->src[0].width, is_comparison ? 8 : call->dst.width));
    if (is_comparison && !launch->has_register_kernels) {
        compare_whole_repeats(&pass);
    }
    const uint8_t *saved[3];
    int count = 0;
    for (; count < (call->operation == AC_SELECT ? 2 : 3) && call->src[count].width; ++count) {
        saved[count] = saved_source(call, count);
    }
    while (next_pass(&pass)) {
        run_pass(&pass, count, saved);
    }
}
