/* Sets of a region's bytes. Their pages cost memory only where something is marked. */
#include "internal.h"

#include <sys/mman.h>

static size_t bytes_for(int64_t size)
{
    return (size / 64 + 1) * sizeof(uint64_t);
}

static void cover(struct ac_marks *marks, int64_t size, int64_t start, int64_t end)
{
    if (!marks->words) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        void *words = mmap(NULL, bytes_for(size), PROT_READ | PROT_WRITE, flags, -1, 0);
        if (words == MAP_FAILED) {
            stop(AC_NO_MEMORY);
        }
        marks->words = words;
    }
    marks->low = marks->high ? MIN(marks->low, start) : start;
    marks->high = MAX(marks->high, end);
}

void mark(struct ac_marks *marks, int64_t size, int64_t start, int64_t end)
{
    if (start >= end) {
        return;
    }
    cover(marks, size, start, end);
    int64_t first = start / 64, last = (end - 1) / 64;
    uint64_t head = UINT64_MAX << start % 64, tail = UINT64_MAX >> (63 - (end - 1) % 64);
    if (first == last) {
        marks->words[first] |= head & tail;
        return;
    }
    marks->words[first] |= head;
    memset(&marks->words[first + 1], 0xFF, (last - first - 1) * sizeof(uint64_t));
    marks->words[last] |= tail;
}

void unmark_all(struct ac_marks *marks)
{
    if (marks->high) {
        int64_t first = marks->low / 64, last = (marks->high - 1) / 64;
        memset(&marks->words[first], 0, (last - first + 1) * sizeof(uint64_t));
    }
    marks->low = marks->high = 0;
}

void move_marks(struct ac_marks *to, struct ac_marks *from, int64_t size)
{
    if (from->high) {
        cover(to, size, from->low, from->high);
        for (int64_t word = from->low / 64; word <= (from->high - 1) / 64; ++word) {
            to->words[word] |= from->words[word];
        }
        unmark_all(from);
    }
}

int64_t find_mark(const struct ac_marks *marks, bool wanted, int64_t start, int64_t end)
{
    if (!wanted && (start < marks->low || start >= marks->high)) {
        return MIN(start, end);
    }
    int64_t limit = MIN(end, marks->high);
    for (int64_t at = MAX(start, marks->low); at < limit; at += 64 - at % 64) {
        uint64_t word = (wanted ? marks->words[at / 64] : ~marks->words[at / 64]) >> at % 64;
        if (word) {
            return MIN(at + __builtin_ctzll(word), end);
        }
    }
    return wanted ? end : limit;
}

int64_t ac_edges(const struct ac_marks *marks, int64_t *edges, int64_t room)
{
    int64_t count = 0, at = marks->low;
    while (at < marks->high) {
        at = find_mark(marks, count % 2 == 0, at, marks->high);
        if (count < room) {
            edges[count] = at;
        }
        ++count;
    }
    return count - count % 2;
}

void ac_release(struct ac_region *region)
{
    struct ac_marks *all[] = {&region->read, &region->written, &region->accumulated, &region->mine,
                              &region->others};
    for (size_t i = 0; i < sizeof all / sizeof *all; ++i) {
        if (all[i]->words) {
            munmap(all[i]->words, bytes_for(region->size));
        }
        *all[i] = (struct ac_marks){0};
    }
}
