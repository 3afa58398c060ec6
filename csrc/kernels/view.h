/* Row-major traversal of strided views. */
#pragma once
#include <string.h>

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline))

INLINE int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* Unaligned access to one scalar. */
#define LOAD(type, address)                                                                        \
    __extension__({                                                                                \
        type got_;                                                                                 \
        memcpy(&got_, address, sizeof got_);                                                       \
        got_;                                                                                      \
    })
#define STORE(type, address, value)                                                                \
    do {                                                                                           \
        type put_ = (value);                                                                       \
        memcpy(address, &put_, sizeof put_);                                                       \
    } while (0)

int64_t view_size(const struct view *view);

/* The same elements in the same order, in as few dimensions as possible, but at least one. The
   functions below take only such views. */
struct view view_merged(const struct view *view);

/* Copy `count` elements from row-major `position` on, to or from dense memory. */
void view_gather(const struct view *view, int64_t position, int64_t count, void *dense);
void view_scatter(const struct view *view, int64_t position, int64_t count, const void *dense);

/* Visits a range of positions as rows: for (walk_start(&w, ...); w.length; walk_next(&w)). */
struct walk {
    int64_t offset, stride, length; /* the current row: bytes, bytes, elements */
    int64_t done;                   /* elements in earlier rows */
    const struct view *view;
    int64_t count, index[MAX_RANK];
};

INLINE void walk_start(struct walk *walk, const struct view *view, int64_t position, int64_t count)
{
    int last = view->rank - 1;
    walk->offset = 0;
    for (int d = last; d > 0; d--) {
        walk->index[d] = position % view->shape[d];
        walk->offset += walk->index[d] * view->strides[d];
        position /= view->shape[d];
    }
    walk->index[0] = position;
    walk->offset += position * view->strides[0];
    walk->stride = view->strides[last];
    walk->length = min64(count, view->shape[last] - walk->index[last]);
    walk->done = 0;
    walk->view = view;
    walk->count = count;
}

INLINE void walk_next(struct walk *walk)
{
    const struct view *view = walk->view;
    int last = view->rank - 1;
    walk->done += walk->length;
    walk->length = min64(walk->count - walk->done, view->shape[last]);
    for (int d = last; d > 0; d--) {
        walk->offset += view->strides[d - 1] - walk->index[d] * view->strides[d];
        walk->index[d] = 0;
        if (walk->index[d - 1] + 1 < view->shape[d - 1]) {
            walk->index[d - 1]++;
            return;
        }
        walk->offset -= view->strides[d - 1];
    }
}

INLINE int64_t view_offset(const struct view *view, int64_t position)
{
    struct walk walk;
    walk_start(&walk, view, position, 1);
    return walk.offset;
}

/* The address of a range of positions if it is dense, else null. */
INLINE char *view_dense(const struct view *view, int64_t position, int64_t count)
{
    struct walk walk;
    walk_start(&walk, view, position, count);
    return walk.length == count && walk.stride == view->itemsize ? view->data + walk.offset : NULL;
}

/* The elements in dense form: in place if possible, else copied to `buffer`. */
INLINE const char *view_read(const struct view *view, int64_t position, int64_t count, void *buffer)
{
    const char *dense = view_dense(view, position, count);
    if (dense)
        return dense;
    view_gather(view, position, count, buffer);
    return buffer;
}
