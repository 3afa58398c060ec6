/* Sorts and merges pairs of a score and an index, highest score first. A pair has 8 bytes, with the
 * score at its start and the index in its second half. Of equal scores the earlier comes first. */
#include "internal.h"

#include <math.h>
#include <stdlib.h>

enum { PAIR = 8, LISTS = 4 };

static struct item {
    double score;
    int32_t place;
    uint8_t pair[PAIR];
} items[LISTS * MAX_UB / PAIR];

static double score_of(int type, const uint8_t *pair)
{
    union lanes lanes;
    widen(type, pair, &lanes, 1);
    return isnan(lanes.real[0]) ? INFINITY : lanes.real[0];
}

static int by_score(const void *first, const void *second)
{
    const struct item *a = first, *b = second;
    return a->score != b->score ? (a->score < b->score ? 1 : -1) : a->place - b->place;
}

static void put_pairs(const struct ac_vector *call, int64_t first, int64_t count)
{
    struct ac_local at = moved(call->dst.at, first * PAIR);
    uint8_t *target = local_bytes(call->name, at, count * PAIR, true);
    for (int64_t i = 0; i < count; ++i) {
        memcpy(target + i * PAIR, items[i].pair, PAIR);
    }
}

/* Each repeat sorts `count` scores, with their indices. */
static void sort(const struct ac_vector *call)
{
    int64_t size = call->dst.width / 8, total = call->count * call->repeats;
    require_aligned(call->name, call->src[0].at, BLOCK);
    require_aligned(call->name, call->src[1].at, BLOCK);
    const uint8_t *scores = local_bytes(call->name, call->src[0].at, total * size, false);
    const uint8_t *indices = local_bytes(call->name, call->src[1].at, total * 4, false);
    for (int64_t i = 0; i < total; ++i) {
        items[i] = (struct item){.score = score_of(call->dst.type, scores + i * size), .place = i};
        memcpy(items[i].pair, scores + i * size, size);
        memcpy(items[i].pair + 4, indices + i * 4, 4);
    }
    core->registers.is_in_library += 1;
    for (int64_t first = 0; first < total; first += call->count) {
        qsort(items + first, call->count, sizeof *items, by_score);
    }
    core->registers.is_in_library -= 1;
    put_pairs(call, 0, total);
}

/* The lists lie `skipped` pairs after their addresses. Mode 1 stops when one has run out. */
static int64_t merge_once(const struct ac_vector *call, int64_t skipped)
{
    const int64_t *lengths = call->options;
    const uint8_t *lists[LISTS];
    uint16_t *taken = core->registers.merged;
    for (int i = 0; i < LISTS; ++i) {
        struct ac_local at = {call->blocks[i] - (uintptr_t)core->ub, AC_BY_ADDRESS};
        lists[i] = local_bytes(call->name, moved(at, skipped * PAIR), lengths[i] * PAIR, false);
        taken[i] = 0;
    }
    for (int64_t count = 0;; ++count) {
        int best = -1;
        double highest = 0;
        for (int i = 0; i < LISTS; ++i) {
            if (taken[i] < lengths[i]) {
                double score = score_of(call->dst.type, lists[i] + taken[i] * PAIR);
                if (best < 0 || score > highest) {
                    best = i;
                    highest = score;
                }
            } else if (call->mode && lengths[i]) {
                return count;
            }
        }
        if (best < 0) {
            return count;
        }
        memcpy(items[count].pair, lists[best] + taken[best]++ * PAIR, PAIR);
    }
}

void sort_pairs(const struct ac_vector *call)
{
    if (!is_real(call->dst.type) || call->dst.width > 32) {
        fail("emulator.unsupported", call->name, "is not implemented for this element type");
    }
    require_aligned(call->name, call->dst.at, BLOCK);
    if (call->operation == AC_SORT) {
        sort(call);
        return;
    }
    const int64_t *lengths = call->options;
    int64_t total = lengths[0] + lengths[1] + lengths[2] + lengths[3];
    for (int64_t repeat = 0; repeat < call->repeats; ++repeat) {
        put_pairs(call, repeat * total, merge_once(call, repeat * total));
    }
}
