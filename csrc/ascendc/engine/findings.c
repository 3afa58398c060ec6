/* Keeps what a launch finds, once for each place, until Python reports it. */
#include "internal.h"

#include <execinfo.h>
#include <stdarg.h>
#include <stdio.h>

__attribute__((noinline)) void trace(struct ac_finding *finding)
{
    core->registers.is_in_library += 1;
    finding->block = core->registers.block_index;
    finding->depth = backtrace(finding->frames, AC_MAX_FRAMES);
    core->registers.is_in_library -= 1;
}

void record(const struct ac_finding *finding)
{
    for (int i = 0; i < launch->finding_count; ++i) {
        struct ac_finding *known = &launch->findings[i];
        if (!finding->is_fatal && known->rule == finding->rule && known->depth == finding->depth &&
            !memcmp(known->frames, finding->frames, finding->depth * sizeof(void *))) {
            known->repeats += 1;
            return;
        }
    }
    /* The last place is kept for the finding that ends the launch. */
    if (launch->finding_count < AC_MAX_FINDINGS - !finding->is_fatal) {
        launch->findings[launch->finding_count] = *finding;
        launch->findings[launch->finding_count++].repeats = 1;
    }
}

static void describe_and_record(struct ac_finding *finding, const char *format, va_list values)
{
    trace(finding);
    vsnprintf(finding->message, sizeof finding->message, format, values);
    record(finding);
}

void report(const char *rule, const char *call, struct ac_region *region, const char *format, ...)
{
    struct ac_finding finding = {.rule = rule, .call = call, .region = region};
    va_list values;
    va_start(values, format);
    describe_and_record(&finding, format, values);
    va_end(values);
}

void fail(const char *rule, const char *call, const char *format, ...)
{
    struct ac_finding finding = {.rule = rule, .call = call, .is_fatal = 1};
    va_list values;
    va_start(values, format);
    describe_and_record(&finding, format, values);
    va_end(values);
    stop(AC_FAILED);
}
