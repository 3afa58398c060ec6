#include "view.h"

int64_t view_size(const struct view *view)
{
    int64_t size = 1;
    for (int d = 0; d < view->rank; d++)
        size *= view->shape[d];
    return size;
}

struct view view_merged(const struct view *view)
{
    struct view merged = {view->data, view->itemsize, 0, {1}, {view->itemsize}};
    for (int d = 0; d < view->rank; d++) {
        int64_t size = view->shape[d], stride = view->strides[d];
        if (size == 1)
            continue;
        if (merged.rank && merged.strides[merged.rank - 1] == size * stride)
            merged.shape[merged.rank - 1] *= size;
        else
            merged.shape[merged.rank++] = size;
        merged.strides[merged.rank - 1] = stride;
    }
    merged.rank += !merged.rank;
    return merged;
}

INLINE void copy_items(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                       int64_t count, size_t itemsize)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride, from + i * from_stride, itemsize);
}

static void copy_row(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                     int64_t count, int itemsize)
{
    if (to_stride == itemsize && from_stride == itemsize)
        memcpy(to, from, (size_t)(count * itemsize));
    else if (itemsize == 1)
        copy_items(to, to_stride, from, from_stride, count, 1);
    else if (itemsize == 2)
        copy_items(to, to_stride, from, from_stride, count, 2);
    else if (itemsize == 4)
        copy_items(to, to_stride, from, from_stride, count, 4);
    else
        copy_items(to, to_stride, from, from_stride, count, 8);
}

void view_gather(const struct view *view, int64_t position, int64_t count, void *dense)
{
    struct walk row;
    for (walk_start(&row, view, position, count); row.length; walk_next(&row))
        copy_row((char *)dense + row.done * view->itemsize, view->itemsize, view->data + row.offset,
                 row.stride, row.length, view->itemsize);
}

void view_scatter(const struct view *view, int64_t position, int64_t count, const void *dense)
{
    struct walk row;
    for (walk_start(&row, view, position, count); row.length; walk_next(&row))
        copy_row(view->data + row.offset, row.stride,
                 (const char *)dense + row.done * view->itemsize, view->itemsize, row.length,
                 view->itemsize);
}
