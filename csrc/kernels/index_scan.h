/* Turns indices or a mask into moves, a tile at a time, so that no list of them all is needed.

   A slice of the target is known by its key: its byte offset under indices, its entry's row-major
   position under a mask. A scan yields the moves whose keys lie in one range, in index order.
   Scans of disjoint ranges therefore write disjoint bytes, and may run side by side. */
#pragma once
#include "loops.h"

struct scan {
    const struct index_put *job; /* with merged views */
    struct range keys;
    int64_t position, end;
    int64_t taken; /* true entries of the mask before `position` */
    struct move_list moves;
};

struct range all_keys(const struct index_put *job);
void scan_start(struct scan *scan, const struct index_put *job, struct range keys);

/* Fills `moves`, perhaps with none. False at the end. */
bool scan_next(struct scan *scan);

/* The first position of the indices that names the slice at `offset`. */
int64_t first_position_of(const struct index_put *job, int64_t offset);
