/* What the programs that time themselves share. Each takes a workload's name and a count. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "acl/acl.h"

#define CHECK(call) \
    do { \
        if ((call) != ACL_SUCCESS) { \
            fprintf(stderr, "failed: %s\n", #call); \
            exit(1); \
        } \
    } while (0)

enum { MIB = 1 << 20 };

struct workload {
    const char *name;
    void (*run)(void);
};

static long count, early_resident;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static long resident(void)
{
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (file) {
        CHECK(fscanf(file, "%*d %ld", &pages) != 1);
        fclose(file);
    }
    return pages * sysconf(_SC_PAGESIZE);
}

static void *zeroed(size_t size)
{
    void *block;
    CHECK(aclrtMalloc(&block, size, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemset(block, size, 0, size));
    return block;
}

/* Prints the seconds that the work took, then the resident bytes early in it and at its end. */
static int measure(const struct workload *workloads, const char *name)
{
    for (; workloads->name; ++workloads) {
        if (strcmp(workloads->name, name) == 0) {
            double start = now();
            workloads->run();
            printf("%.9f %ld %ld\n", now() - start, early_resident, resident());
            fflush(stdout);
            _exit(0); /* nothing is left to measure */
        }
    }
    return 1;
}
