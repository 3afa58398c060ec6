/* All that Python knows of the engine. One launch runs at a time, under the machine's lock. */
#ifndef ACLNN_EMU_ASCENDC_LAUNCH_H
#define ACLNN_EMU_ASCENDC_LAUNCH_H

#include <stdint.h>

enum { AC_MAX_FRAMES = 24, AC_MAX_FINDINGS = 32 };

/* A bit for each byte. Only those from `low` to `high` can be set. */
struct ac_marks {
    uint64_t *words;
    int64_t low, high;
};

/* An allocation that the kernel may reach. Python fills the first fields. */
struct ac_region {
    struct ac_region *next;
    const char *name;
    uint8_t *bytes;
    uint64_t device_address; /* or zero */
    int64_t size, capacity;  /* as allocated, and with its padding */

    int32_t is_located, is_exposed; /* a GlobalTensor points into it; a raw pointer came of one */
    struct ac_marks read, written;  /* what it read before it wrote it, and what it wrote */
    struct ac_marks accumulated;    /* what it first touched with an atomic write */
    struct ac_marks mine, others;   /* written since the last barrier, by this core and by others */
};

struct ac_finding {
    const char *rule, *call;
    char message[256];
    struct ac_region *region;
    int64_t block, repeats;
    int32_t is_fatal, depth;
    void *frames[AC_MAX_FRAMES];
};

struct ac_launch {
    void *entry, *arguments;
    int64_t block_count, core_count, ub_size;
    int32_t arch, has_register_kernels;
    int64_t seconds;
    uint8_t *system_workspace, *user_workspace;
    struct ac_region *regions;

    uint64_t wanted_address;
    int32_t vain_requests, finding_count;
    struct ac_finding findings[AC_MAX_FINDINGS];
};

enum ac_outcome { AC_FINISHED, AC_FAILED, AC_WANTS_REGION, AC_NO_MEMORY };

/* After AC_WANTS_REGION, add the region of `wanted_address` if there is one, and resume. */
int ac_start(struct ac_launch *launch);
int ac_resume(void);

/* Writes the starts and ends of the marked runs, as far as there is room. Returns their number. */
int64_t ac_edges(const struct ac_marks *marks, int64_t *edges, int64_t room);
void ac_release(struct ac_region *region);

#endif
