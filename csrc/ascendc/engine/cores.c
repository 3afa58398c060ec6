/* Runs a launch's blocks as fibres, in order. Each runs until it ends, waits or polls, so results
 * repeat exactly and atomic writes need no lock. */
#include "internal.h"

#include <stdio.h>
#include <sys/mman.h>

enum { MAX_CORES = 128, STACK = 8 << 20, GUARD = 1 << 20, GOES_ON = -1 };

struct ac_launch *launch;
struct core *core;

static struct core cores[MAX_CORES];
static ucontext_t scheduler;
static int64_t started, turn;
static int verdict;

static void to_scheduler(void)
{
    swapcontext(&core->context, &scheduler);
}

void stop(enum ac_outcome outcome)
{
    verdict = outcome;
    setcontext(&scheduler);
    __builtin_unreachable();
}

void ask_for_region(const void *address)
{
    launch->wanted_address = (uintptr_t)address;
    verdict = AC_WANTS_REGION;
    to_scheduler();
}

/* Cores that signal to each other through memory order their writes in ways that we cannot see. */
void give_way(void)
{
    order_all_writes();
    to_scheduler();
}

static void barrier(int64_t count)
{
    core->state = WAITING;
    core->awaited = count;
    trace(&core->at_barrier);
    to_scheduler();
}

static void trap(const char *name, const char *reason)
{
    fail("kernel.crash", name, "stops the kernel: %s", reason);
}

static void vector(const struct ac_vector *call)
{
    check_vector_limits(call);
    if (call->operation >= AC_SOFTMAX) {
        compute_rows(call);
    } else if (call->operation >= AC_SORT) {
        sort_pairs(call);
    } else if (call->operation >= AC_GATHER) {
        rearrange(call);
    } else if (call->operation >= AC_REDUCE_ALL) {
        reduce(call);
    } else {
        elementwise(call);
    }
    if (call->count != AC_BY_MASK && !launch->has_register_kernels) {
        core->registers.mask_is_count = 0;
        core->registers.mask[0] = core->registers.mask[1] = UINT64_MAX;
    }
}

static struct ac_engine engine = {
    .vector = vector, .copy = copy, .locate = locate, .read = read_global, .write = write_global,
    .expose = expose, .element = local_bytes, .add_buffers = add_buffers, .queue = step_queue,
    .buffer_offset = buffer_offset, .barrier = barrier, .trap = trap};

static void run_block(void)
{
    ((ac_entry)launch->entry)(&engine, launch->arguments);
    report_leaks();
    core->state = IDLE;
}

static uint8_t *between_guards(size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    uint8_t *start = mmap(NULL, size + 2 * GUARD, PROT_NONE, flags, -1, 0);
    bool is_mapped = start != MAP_FAILED && !mprotect(start + GUARD, size, PROT_READ | PROT_WRITE);
    return is_mapped ? start + GUARD : NULL;
}

static bool begin_block(void)
{
    core->stack = core->stack ? core->stack : between_guards(STACK);
    core->ub = core->ub ? core->ub : between_guards(MAX_UB);
    if (!core->stack || !core->ub) {
        return false;
    }
    memset(core->ub, JUNK, launch->ub_size);
    core->registers = (struct ac_registers){
        .block_index = started++, .block_count = launch->block_count, .ub = core->ub,
        .ub_size = launch->ub_size, .system_workspace = launch->system_workspace,
        .user_workspace = launch->user_workspace, .mask = {UINT64_MAX, UINT64_MAX},
        .dequantization_scale = 1};
    core->buffer_count = core->reads = core->polls = 0;
    core->heard_from = core->heard_to = NULL;
    core->state = READY;
    getcontext(&core->context);
    core->context.uc_stack = (stack_t){.ss_sp = core->stack, .ss_size = STACK};
    core->context.uc_link = &scheduler;
    makecontext(&core->context, run_block, 0);
    return true;
}

/* With no core left to run, opens the barrier. Returns an outcome, or GOES_ON. */
static int open_barrier(void)
{
    int64_t waiting = 0;
    for (struct core *each = cores + MAX_CORES; each-- > cores;) {
        if (each->state == WAITING) {
            each->state = READY;
            core = each;
            ++waiting;
        }
    }
    if (!waiting || waiting >= core->awaited) {
        order_all_writes();
        return waiting ? GOES_ON : AC_FINISHED;
    }
    struct ac_finding *finding = &core->at_barrier;
    snprintf(finding->message, sizeof finding->message,
             "waits for %" PRId64 " blocks, but only %" PRId64 " arrive: %s", core->awaited,
             waiting,
             started < launch->block_count ? "there are no more cores" : "the others have ended");
    finding->rule = "kernel.barrier";
    finding->call = "SyncAll";
    finding->is_fatal = 1;
    record(finding);
    return AC_FAILED;
}

/* A core that ends its block takes the next one, so a kernel without barriers needs one fibre. */
static int schedule(void)
{
    for (bool has_run = true;; turn = 0, has_run = false) {
        for (; turn < MIN(launch->core_count, MAX_CORES); ++turn) {
            core = &cores[turn];
            while (core->state == READY || (core->state == IDLE && started < launch->block_count)) {
                if (core->state == IDLE && !begin_block()) {
                    return AC_NO_MEMORY;
                }
                engine.core = &core->registers;
                verdict = GOES_ON;
                swapcontext(&scheduler, &core->context);
                if (verdict != GOES_ON) {
                    return verdict;
                }
                end_turn();
                has_run = true;
                if (core->state != IDLE) {
                    break;
                }
            }
        }
        if (!has_run && (verdict = open_barrier()) != GOES_ON) {
            return verdict;
        }
    }
}

int ac_resume(void)
{
    return guarded(schedule);
}

int ac_start(struct ac_launch *given)
{
    launch = given;
    started = turn = 0;
    core = cores;
    for (int i = 0; i < MAX_CORES; ++i) {
        cores[i].state = IDLE;
    }
    return ac_resume();
}
