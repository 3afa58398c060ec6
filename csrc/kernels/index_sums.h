/* Accumulation that cannot be done in place: in a wider type, or with the target added last.

   Each slice that the indices name gets a cell of sums, found through a hash table, so the cost
   follows the indices and not the target. The cells are few. When they run out, nothing has been
   written yet, and the work starts again on a narrower range of keys. */
#pragma once
#include "index_scan.h"

/* Bytes of scratch for `cells` runs of `length` elements. */
int64_t sums_scratch_size(enum dtype dtype, int64_t length, int64_t cells);

/* Accumulates one run of every slice in `keys`. `run` holds all but the list. */
void put_through_sums(const struct index_put *job, struct moves run, struct range keys,
                      void *scratch, int64_t cells);
