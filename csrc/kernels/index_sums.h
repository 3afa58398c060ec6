/* Accumulation that cannot be done in place: in a wider type, or with the target added last.

   Each slice that the indices name gets a cell of sums. The cells are few, so the keys are taken
   one range at a time. Where the slices lie close together, a cell's number follows from the
   offset. Elsewhere a hash table finds it, so that the cost follows the indices, not the target. */
#pragma once
#include "index_scan.h"

struct sums_plan {
    int64_t cells, bytes;
    bool hashed;
    int shift; /* if not: every offset is a multiple of 2^shift */
};

/* For runs of up to `length` elements, in `allowed` bytes if they hold one cell. */
struct sums_plan plan_sums(const struct index_put *job, int64_t length, int64_t allowed);

/* Accumulates one run of every slice in `keys`. */
void put_through_sums(const struct index_put *job, const struct run *run, struct range keys,
                      const struct sums_plan *plan, void *scratch);
