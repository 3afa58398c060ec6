/* Vector calls that move elements to other places. Each reads all that it needs before it writes.
 */
#include "internal.h"

static uint8_t results[MAX_UB];

static const uint8_t *source_bytes(const struct ac_vector *call, int which, int64_t offset,
                                   int64_t size)
{
    return local_bytes(call->name, moved(call->src[which].at, offset), size, false);
}

static uint8_t *target_bytes(const struct ac_vector *call, int64_t offset, int64_t size)
{
    require_aligned(call->name, call->dst.at, BLOCK);
    return local_bytes(call->name, moved(call->dst.at, offset), size, true);
}

/* src[1] holds offsets in bytes, which count from options[0]. */
static void gather(const struct ac_vector *call, int size)
{
    for (struct pass pass = first_pass(call, call->dst.width); next_pass(&pass);) {
        union lanes lanes;
        require_aligned(call->name, call->src[1].at, BLOCK);
        widen(AC_U32, source_bytes(call, 1, pass.index * pass.full * 4, pass.count * 4), &lanes,
              pass.count);
        for (int lane = 0; lane < pass.count; ++lane) {
            int64_t offset = (uint32_t)(call->options[0] + lanes.integer[lane]);
            if (is_selected(&pass, lane)) {
                lanes.integer[lane] = 0;
                memcpy(&lanes.integer[lane], source_bytes(call, 0, offset, size), size);
            }
        }
        store(&pass, &call->dst, unsigned_type(call->dst.width), &lanes);
    }
}

/* Patterns 1 and 2 keep one element of every two, 3 to 6 one of every four, and 7 all. */
static bool is_kept(const struct ac_vector *call, int64_t repeat, int64_t element)
{
    if (call->src[1].width) {
        int64_t offset = repeat * call->src[1].repeat_stride * BLOCK + element / 8;
        return *source_bytes(call, 1, offset, 1) >> element % 8 & 1;
    }
    return call->mode <= 2 ? element % 2 == call->mode - 1
                           : call->mode == 7 || element % 4 == call->mode - 3;
}

/* Each repeat has `count` elements. */
static void gather_by_mask(const struct ac_vector *call, int size)
{
    const struct ac_operand *source = &call->src[0];
    int64_t length = 0;
    require_aligned(call->name, source->at, BLOCK);
    for (int64_t repeat = 0; repeat < call->repeats; ++repeat) {
        for (int64_t element = 0, at = 0; element < call->count; ++element, at += size) {
            int64_t block = repeat * source->repeat_stride + at / BLOCK * source->block_stride;
            if (is_kept(call, repeat, element) && length + size <= MAX_UB) {
                memcpy(results + length, source_bytes(call, 0, block * BLOCK + at % BLOCK, size),
                       size);
                length += size;
            }
        }
    }
    memcpy(target_bytes(call, 0, length), results, length);
    core->registers.gathered = length / size;
}

/* Each repeat takes eight elements, and fills a block with each. */
static void fill_blocks(const struct ac_vector *call, int size)
{
    int64_t count = 8 * call->repeats;
    require_aligned(call->name, call->src[0].at, BLOCK);
    memcpy(results, source_bytes(call, 0, 0, count * size), count * size);
    for (int64_t element = 0; element < count; ++element) {
        int64_t block =
            element / 8 * call->dst.repeat_stride + element % 8 * call->dst.block_stride;
        uint8_t *target = target_bytes(call, block * BLOCK, BLOCK);
        for (int at = 0; at < BLOCK; at += size) {
            memcpy(target + at, results + element * size, size);
        }
    }
}

/* The options are the rows and columns of the result, and then those of the source. */
static void broadcast(const struct ac_vector *call, int size)
{
    const int64_t *to = call->options, *from = call->options + 2;
    int64_t length = from[0] * from[1] * size;
    memcpy(results, source_bytes(call, 0, 0, length), length);
    uint8_t *target = target_bytes(call, 0, to[0] * to[1] * size);
    for (int64_t row = 0; row < to[0] && length; ++row) {
        for (int64_t column = 0; column < to[1]; ++column, target += size) {
            memcpy(target, results + (row % from[0] * from[1] + column % from[1]) * size, size);
        }
    }
}

static uint8_t *listed_block(const struct ac_vector *call, int which, int64_t step)
{
    struct ac_local at = {call->blocks[which] - (uintptr_t)core->ub + step * BLOCK, AC_BY_ADDRESS};
    require_aligned(call->name, at, BLOCK);
    return local_bytes(call->name, at, BLOCK, which < 16);
}

/* Sixteen source blocks are the rows of a matrix, and the target blocks take its columns in turn.
 * Of bytes only half a block is used; options[0] and [1] say which, in the target and the source.
 */
static void transpose_blocks(const struct ac_vector *call, int size)
{
    int used = size == 1 ? BLOCK / 2 : BLOCK;
    int to = size == 1 && call->options[0] ? used : 0,
        from = size == 1 && call->options[1] ? used : 0;
    for (int64_t repeat = 0; repeat < call->repeats; ++repeat) {
        int64_t step = call->repeats == 1 ? 1 : repeat; /* a lone repeat is moved by the strides */
        for (int row = 0; row < 16; ++row) {
            const uint8_t *source = listed_block(call, 16 + row, step * call->src[0].repeat_stride);
            for (int column = 0; column < used / size; ++column) {
                memcpy(results + (column * 16 + row) * size, source + from + column * size, size);
            }
        }
        for (int block = 0; block < 16; ++block) {
            uint8_t *target = listed_block(call, block, step * call->dst.repeat_stride);
            memcpy(target + to, results + block * used, used);
        }
    }
}

void rearrange(const struct ac_vector *call)
{
    /* In the order of enum ac_operation, from AC_GATHER on. */
    static void (*const CALLS[])(const struct ac_vector *, int) = {
        gather, gather_by_mask, fill_blocks, broadcast, transpose_blocks};
    if (call->dst.width < 8 || call->dst.width > 64) {
        fail("emulator.unsupported", call->name, "is not implemented for this element type");
    }
    CALLS[call->operation - AC_GATHER](call, call->dst.width / 8);
}
