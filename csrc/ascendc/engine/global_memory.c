/* Reads and writes of global memory: their bounds, what they touch, and races between cores. */
#include "internal.h"

#include <dlfcn.h>

/* A pointer this near to a region is taken to have strayed from it. */
static const uint64_t NEAR = 32 << 20;
/* A core that reads one address this often, and writes nothing, is waiting for another. */
enum { POLLS = 64, READS_PER_WATCH = 1 << 14 };
enum { MAX_VAIN_REQUESTS = 1 << 14 };

static struct ac_global within(uintptr_t address, uint64_t margin)
{
    struct ac_global found = {(uint8_t *)address, NULL};
    for (struct ac_region *each = launch->regions; each; each = each->next) {
        uintptr_t starts[] = {(uintptr_t)each->bytes, each->device_address};
        for (int i = 0; i < 2 && starts[i]; ++i) {
            int64_t offset = address - starts[i];
            uint64_t distance = offset < 0 ? -offset : MAX(offset - each->size + 1, 0);
            if (distance < margin) {
                margin = distance;
                found = (struct ac_global){each->bytes + offset, each};
            }
        }
    }
    return found;
}

struct ac_global locate(const void *address)
{
    struct ac_global found = within((uintptr_t)address, 1);
    if (!found.region && address) {
        /* It may be a device address that was kept in memory. Asking starts the time limit anew,
         * so a kernel cannot go on asking in vain. */
        if (launch->vain_requests < MAX_VAIN_REQUESTS) {
            const struct ac_region *known = launch->regions;
            ask_for_region(address);
            launch->vain_requests += launch->regions == known;
        }
        found = within((uintptr_t)address, NEAR);
    }
    if (found.region) {
        found.region->is_located = 1;
    }
    return found;
}

uint8_t *expose(struct ac_global at)
{
    if (at.region) {
        at.region->is_exposed = 1;
    }
    return at.address;
}

/* A kernel's own constant tables are in global memory too. */
static void require_constant(const char *name, const void *address, bool is_written)
{
    Dl_info module;
    core->registers.is_in_library += 1;
    bool is_in_module = dladdr(address, &module);
    core->registers.is_in_library -= 1;
    if (!is_in_module) {
        fail("kernel.crash", name, "%s through a GlobalTensor that %s",
             is_written ? "writes" : "reads",
             (uintptr_t)address < NEAR ? "is null or was never set" : "is not in device memory");
    }
}

/* Offsets in a region: the bytes asked for, and those of them that exist. */
struct span {
    int64_t start, low, high;
};

/* Kernels move whole blocks, so the allocation's padding and last block are theirs. */
static struct span checked(const char *name, struct ac_global at, int64_t size, bool is_written)
{
    struct ac_region *region = at.region;
    int64_t start = at.address - region->bytes, end = start + size;
    int64_t limit = ROUND_UP(region->capacity, BLOCK);
    if (start < 0 || end > limit) {
        report(is_written ? "kernel.gm-overrun" : "kernel.gm-overread", name, region,
               "%s bytes %" PRId64 "..%" PRId64 " of %s", is_written ? "writes" : "reads", start,
               end, region->name);
    }
    int64_t low = MAX(start, 0), high = MIN(end, region->capacity);
    return (struct span){start, low, MAX(low, high)};
}

static void mark_unwritten(struct ac_region *region, struct ac_marks *marks, struct span span)
{
    int64_t end = MIN(span.high, region->size);
    for (int64_t at = span.low; (at = find_mark(&region->written, false, at, end)) < end;) {
        int64_t next = find_mark(&region->written, true, at, end);
        mark(marks, region->size, at, next);
        at = next;
    }
}

static void notice_polling(const uint8_t *address)
{
    if (core->reads++ % READS_PER_WATCH == 0) {
        core->watched = address;
        core->polls = 0;
    } else if (address == core->watched && ++core->polls % POLLS == 0) {
        give_way();
    }
}

void read_global(const char *name, struct ac_global from, void *to, int64_t size)
{
    struct ac_region *region = from.region;
    if (!region) {
        require_constant(name, from.address, false);
        memcpy(to, from.address, size);
        return;
    }
    notice_polling(from.address);
    struct span span = checked(name, from, size, false);
    if (span.high - span.low < size) {
        memset(to, JUNK, size);
    }
    if (span.low < span.high) {
        memcpy((uint8_t *)to + (span.low - span.start), region->bytes + span.low,
               span.high - span.low);
    }
    mark_unwritten(region, &region->read, span);
    if (find_mark(&region->others, true, span.low, span.high) < span.high) {
        core->heard_from = region->bytes + span.low;
        core->heard_to = region->bytes + span.high;
    }
}

static void check_race(const char *name, struct ac_region *region, struct span span,
                       const uint8_t *data)
{
    /* What it has read elsewhere may have been a flag that the other core set when it was done. */
    const uint8_t *first = region->bytes + span.low, *last = region->bytes + span.high;
    if (core->heard_from && (core->heard_to <= first || last <= core->heard_from)) {
        return;
    }
    for (int64_t at = span.low;
         (at = find_mark(&region->others, true, at, span.high)) < span.high;) {
        int64_t end = find_mark(&region->others, false, at, span.high);
        if (memcmp(region->bytes + at, data + (at - span.start), end - at)) {
            report("kernel.race", name, region,
                   "changes bytes %" PRId64 "..%" PRId64 " of %s, which another block writes too",
                   at, end, region->name);
            return;
        }
        at = end;
    }
}

static void mark_written(struct ac_region *region, struct span span)
{
    mark(&region->written, region->size, span.low, MIN(span.high, region->size));
    mark(&region->mine, region->size, span.low, MIN(span.high, region->size));
    core->reads = 0;
}

void write_global(const char *name, struct ac_global to, const void *from, int64_t size)
{
    struct ac_region *region = to.region;
    if (!region) {
        require_constant(name, to.address, true);
        memcpy(to.address, from, size);
        return;
    }
    struct span span = checked(name, to, size, true);
    if (span.low < span.high) {
        check_race(name, region, span, from);
        memcpy(region->bytes + span.low, (const uint8_t *)from + (span.low - span.start),
               span.high - span.low);
        mark_written(region, span);
    }
}

void accumulate_global(const char *name, struct ac_global to, const uint8_t *from, int64_t size)
{
    struct ac_region *region = to.region;
    if (!region) {
        fail("kernel.crash", name, "writes through a GlobalTensor that is not in device memory");
    }
    struct ac_vector call = {.name = name, .operation = core->registers.atomic_operation};
    int type = core->registers.atomic_type, element = width_of(type) / 8;
    struct span span = checked(name, to, size, true);
    for (int64_t at = span.low; at < span.high; at += REPEAT) {
        union lanes operands[3];
        int count = MIN(REPEAT, span.high - at) / element;
        widen(type, region->bytes + at, &operands[0], count);
        widen(type, from + (at - span.start), &operands[1], count);
        compute(&call, type, operands, count);
        narrow(type, operands, region->bytes + at, count);
    }
    mark_unwritten(region, &region->accumulated, span);
    mark_written(region, span);
}

void end_turn(void)
{
    for (struct ac_region *each = launch->regions; each; each = each->next) {
        move_marks(&each->others, &each->mine, each->size);
    }
}

void order_all_writes(void)
{
    for (struct ac_region *each = launch->regions; each; each = each->next) {
        unmark_all(&each->mine);
        unmark_all(&each->others);
    }
}
