/* Time in seconds. Both functions are safe in a signal handler. */
#ifndef ACLNN_EMU_CLOCK_H
#define ACLNN_EMU_CLOCK_H

#include <time.h>

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* For less than a second. */
static inline void sleep_seconds(double seconds)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
}

#endif
