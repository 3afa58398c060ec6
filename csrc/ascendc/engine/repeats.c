/* Walks a vector call's operands. A repeat is eight blocks of its widest operand, and element e
 * of repeat r lies in block r * repeat_stride + e / (elements in a block) * block_stride. */
#include "internal.h"

struct pass first_pass(const struct ac_vector *call, int width)
{
    const struct ac_registers *registers = &core->registers;
    struct pass pass = {
        .call = call, .total = call->count, .index = -1, .full = REPEAT * 8 / width};
    if (call->count == AC_BY_MASK && registers->mask_is_count) {
        pass.total = (uint32_t)registers->mask[0];
    }
    if (pass.total == AC_BY_MASK) {
        pass.has_holes = true;
        int selected = 0;
        for (int lane = 0; lane < pass.full; ++lane) {
            if (is_selected(&pass, lane)) {
                pass.count = lane + 1;
                ++selected;
            }
        }
        pass.has_holes = selected < pass.count;
    }
    return pass;
}

bool next_pass(struct pass *pass)
{
    pass->index += 1;
    if (pass->total == AC_BY_MASK) {
        return pass->count && pass->index < pass->call->repeats;
    }
    pass->count = MAX(0, MIN(pass->full, pass->total - pass->index * pass->full));
    return pass->count > 0;
}

/* The mask has 128 bits, so the second half of a repeat of bytes goes with the last. */
bool is_selected(const struct pass *pass, int lane)
{
    int bit = MIN(lane, 127);
    return !pass->has_holes || core->registers.mask[bit / 64] >> bit % 64 & 1;
}

/* Returns the operand's first block in this repeat, after checking all that the repeat touches. */
static uint8_t *reach(const struct pass *pass, const struct ac_operand *operand, bool is_written)
{
    const struct ac_vector *call = pass->call;
    int64_t size = (pass->count * operand->width + 7) / 8, start;
    require_aligned(call->name, operand->at, BLOCK);
    if (call->count == AC_BY_MASK) {
        int64_t last = (size - 1) / BLOCK;
        start = pass->index * operand->repeat_stride * BLOCK;
        size = MAX(last * operand->block_stride * BLOCK + size - last * BLOCK, MIN(size, BLOCK));
    } else {
        start = pass->index * pass->full * operand->width / 8;
        if (pass->index > 0) {
            return core->ub + operand->at.offset + start; /* the first repeat checked them all */
        }
        size = (pass->total * operand->width + 7) / 8;
    }
    return local_bytes(call->name, moved(operand->at, start), size, is_written);
}

static bool is_dense(const struct pass *pass, const struct ac_operand *operand)
{
    return pass->call->count != AC_BY_MASK || operand->block_stride == 1;
}

void load(const struct pass *pass, const struct ac_operand *from, int type, union lanes *lanes)
{
    if (from->is_scalar) {
        widen(type, &from->scalar, lanes, 1);
        for (int lane = 1; lane < pass->count; ++lane) {
            lanes->integer[lane] = lanes->integer[0];
        }
        return;
    }
    const uint8_t *bytes = reach(pass, from, false);
    uint8_t gathered[REPEAT];
    if (!is_dense(pass, from)) {
        for (int block = 0; block * BLOCK * 8 < pass->count * from->width; ++block) {
            memcpy(gathered + block * BLOCK, bytes + block * from->block_stride * BLOCK, BLOCK);
        }
        bytes = gathered;
    }
    widen(type, bytes, lanes, pass->count);
}

void store(const struct pass *pass, const struct ac_operand *to, int type, const union lanes *lanes)
{
    uint8_t *bytes = reach(pass, to, true), results[REPEAT] = {0};
    if (is_dense(pass, to) && !pass->has_holes) {
        narrow(type, lanes, bytes, pass->count);
        return;
    }
    narrow(type, lanes, results, pass->count);
    for (int lane = 0; lane < pass->count; ++lane) {
        int at = lane * to->width / 8;
        if (is_selected(pass, lane)) {
            memcpy(bytes + at / BLOCK * to->block_stride * BLOCK + at % BLOCK, results + at,
                   (to->width + 7) / 8);
        }
    }
}
