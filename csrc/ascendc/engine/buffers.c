/* A core's unified buffer: the buffers that InitBuffer cuts from it, and their queues. */
#include "internal.h"

#include <stdlib.h>

enum { MAX_QUEUED = 64 };

/* The first buffer of a queue also holds the queue's own state. */
struct buffer {
    int64_t offset, size;
    enum { PLAIN, FREE, HELD, QUEUED } state;
    int32_t queue;
    void *taken_at;
    int32_t count, depth, next_to_try;
    int32_t queued[MAX_QUEUED], queued_count;
};

static struct buffer *buffer_at(int32_t number)
{
    return number > 0 && number <= core->buffer_count ? &core->buffers[number - 1] : NULL;
}

int64_t buffer_offset(int32_t number)
{
    return buffer_at(number) ? buffer_at(number)->offset : 0;
}

static void make_room(int32_t count)
{
    if (core->buffer_count + count > core->buffer_room) {
        int32_t room = 2 * (core->buffer_count + count);
        core->registers.is_in_library += 1;
        struct buffer *grown = realloc(core->buffers, room * sizeof *grown);
        if (!grown) {
            stop(AC_NO_MEMORY);
        }
        core->buffers = grown;
        core->buffer_room = room;
        core->registers.is_in_library -= 1;
    }
}

int32_t add_buffers(int64_t offset, int64_t size, int32_t count, int32_t depth)
{
    int64_t end = offset + size * count;
    if (end > launch->ub_size && offset <= launch->ub_size) {
        report("kernel.ub-exhausted", "InitBuffer", NULL,
               "brings the buffers to %" PRId64 " bytes, but UB has %" PRId64, end,
               launch->ub_size);
    }
    make_room(count);
    int32_t first = core->buffer_count + 1;
    for (int32_t i = 0; i < count; ++i) {
        core->buffers[core->buffer_count++] = (struct buffer){
            .offset = offset + i * size, .size = size, .state = depth < 0 ? PLAIN : FREE,
            .queue = first, .count = count, .depth = depth > 0 ? depth : count};
    }
    return count ? first : AC_NO_BUFFER;
}

void require_aligned(const char *name, struct ac_local at, int64_t alignment)
{
    if (at.offset % alignment) {
        fail("kernel.misaligned", name,
             "has an operand at byte %" PRId64 " of its buffer, which is no multiple of %" PRId64,
             at.offset - buffer_offset(at.buffer), alignment);
    }
}

uint8_t *local_bytes(const char *name, struct ac_local at, int64_t size, int is_written)
{
    const struct buffer *buffer = buffer_at(at.buffer);
    const char *verb = is_written ? "writes" : "reads";
    if (size <= 0) {
        return core->ub;
    }
    if (!buffer && at.buffer != AC_BY_ADDRESS) {
        fail("kernel.no-buffer", name, "%s a LocalTensor that no InitBuffer gave memory to", verb);
    }
    if (at.offset < 0 || at.offset + size > launch->ub_size) {
        fail("kernel.ub-out-of-range", name,
             "%s bytes %" PRId64 "..%" PRId64 " of UB, which has %" PRId64, verb, at.offset,
             at.offset + size, launch->ub_size);
    }
    int64_t start = buffer ? at.offset - buffer->offset : 0;
    if (buffer && (start < 0 || start + size > buffer->size)) {
        report(is_written ? "kernel.buffer-overrun" : "kernel.buffer-overread", name, NULL,
               "%s bytes %" PRId64 "..%" PRId64 " of a buffer of %" PRId64, verb, start,
               start + size, buffer->size);
    }
    if (buffer && buffer->state == FREE) {
        report("kernel.queue-misuse", name, NULL, "%s a tensor after its FreeTensor", verb);
    }
    return core->ub + at.offset;
}

static int32_t allocate(struct buffer *queue, void *caller)
{
    for (int32_t tried = 0; tried < queue->count; ++tried) {
        int32_t index = (queue->next_to_try + tried) % queue->count;
        if (queue[index].state == FREE) {
            queue[index].state = HELD;
            queue[index].taken_at = caller;
            queue->next_to_try = index + 1;
            return queue->queue + index;
        }
    }
    fail("kernel.no-buffer", "AllocTensor", "finds none of its queue's %d buffers free",
         queue->count);
}

static bool is_usable(const char *name, const struct buffer *queue, const struct buffer *buffer)
{
    bool is_own = buffer && buffer->queue == queue->queue;
    if (!is_own || buffer->state == FREE) {
        report("kernel.queue-misuse", name, NULL, "is given a tensor that %s",
               is_own ? "is already free" : "is not from this queue");
    }
    return is_own && buffer->state != FREE;
}

static void enqueue(struct buffer *queue, int32_t number)
{
    if (is_usable("EnQue", queue, buffer_at(number))) {
        buffer_at(number)->state = QUEUED;
    }
    if (queue->queued_count >= queue->depth) {
        report("kernel.queue-misuse", "EnQue", NULL, "exceeds its queue's depth of %d",
               queue->depth);
    }
    if (queue->queued_count < MAX_QUEUED) {
        queue->queued[queue->queued_count++] = number;
    }
}

static int32_t dequeue(struct buffer *queue)
{
    if (!queue->queued_count) {
        fail("kernel.no-buffer", "DeQue", "finds its queue empty");
    }
    int32_t number = queue->queued[0];
    memmove(queue->queued, queue->queued + 1, --queue->queued_count * sizeof number);
    if (buffer_at(number) && buffer_at(number)->state == QUEUED) {
        buffer_at(number)->state = HELD;
    }
    return number;
}

static void release(struct buffer *queue, struct buffer *buffer)
{
    is_usable("FreeTensor", queue, buffer);
    if (buffer && buffer->state != PLAIN) {
        buffer->state = FREE;
    }
}

int32_t step_queue(int step, int32_t number, int32_t buffer, void *caller)
{
    static const char *const NAMES[] = {"AllocTensor", "EnQue", "DeQue", "FreeTensor"};
    struct buffer *queue = buffer_at(number);
    int32_t free_count = 0;
    if (!queue && step <= AC_FREE) {
        fail("kernel.no-buffer", NAMES[step], "uses a queue that had no InitBuffer");
    }
    switch (step) {
    case AC_ALLOCATE: return allocate(queue, caller);
    case AC_ENQUEUE: enqueue(queue, buffer); return buffer;
    case AC_DEQUEUE: return dequeue(queue);
    case AC_FREE: release(queue, buffer_at(buffer)); return buffer;
    case AC_COUNT_QUEUED: return queue ? queue->queued_count : 0;
    }
    for (int32_t i = 0; queue && i < queue->count; ++i) {
        free_count += queue[i].state == FREE;
    }
    return free_count;
}

void report_leaks(void)
{
    for (int32_t i = 0; i < core->buffer_count; ++i) {
        if (core->buffers[i].state >= HELD) {
            record(&(struct ac_finding){
                .rule = "kernel.tensor-leak", .call = "AllocTensor",
                .message = "takes a tensor that is never freed", .depth = 1,
                .block = core->registers.block_index, .frames = {core->buffers[i].taken_at}});
        }
    }
}
