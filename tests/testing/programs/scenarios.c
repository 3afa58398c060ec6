/* Small programs for the tests of the sweep, the plugin and the C test interface. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "acl/acl.h"
#include "aclnn_emu.h"

#ifndef ACLNN_EMU
#error "the headers must say that they are the emulator's"
#endif

static aclError allocate(void **block)
{
    return aclrtMalloc(block, 64, ACL_MEM_MALLOC_HUGE_FIRST);
}

static void free_twice(void)
{
    void *block = NULL;
    allocate(&block);
    aclrtFree(block);
    aclrtFree(block);
}

/* Each failing allocation takes an error path with a different mistake. */
static int error_paths(int hangs)
{
    void *block = NULL, *other = NULL;
    if (allocate(&block)) {
        while (hangs) {
            pause();
        }
        abort();
    }
    if (hangs) {
        return aclrtFree(block);
    }
    if (allocate(&other)) {
        return 1;
    }
    aclrtFree(other);
    if (allocate(&other)) {
        aclrtFree(block);
        aclrtFree(block);
        return 1;
    }
    aclrtFree(other);
    aclrtMemset(block, 64, 0, 64);
    return aclrtFree(block);
}

static void start(void)
{
    if (aclInit(NULL) || aclrtSetDevice(0)) {
        exit(1);
    }
}

int scenario(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    void *block = NULL;
    if (!strcmp(name, "silent")) {
        return 0;
    }
    if (strstr(name, "claimed")) {
        aclnn_emu_reset(NULL);
    }
    start();
    if (!strcmp(name, "error-paths") || !strcmp(name, "hanging-path")) {
        return error_paths(name[0] == 'h');
    }
    if (!strcmp(name, "claimed") || !strcmp(name, "unclaimed") || !strcmp(name, "double-free")) {
        free_twice();
        if (name[0] != 'd') {
            const char *rule = name[0] == 'c' ? "memory.invalid-free" : NULL;
            printf("%d\n", (int)aclnn_emu_count_findings(rule));
        }
    } else if (!strcmp(name, "leak")) {
        allocate(&block);
    } else if (!strcmp(name, "early-returns")) {
        return allocate(&block) || aclrtMemset(block, 64, 1, 64) || aclrtMemset(block, 64, 2, 64) ||
               aclrtMemset(block, 64, 3, 64) || aclrtSynchronizeDevice() || aclrtFree(block);
    } else if (!strcmp(name, "unchecked")) {
        aclrtSetDevice(99);
    } else if (!strcmp(name, "abort")) {
        abort();
    } else if (!strcmp(name, "pause")) {
        pause();
    } else {
        char line[64] = "";
        printf("%s %s %s\n", aclrtGetSocName(), name, fgets(line, sizeof line, stdin) ? line : "-");
        return 3;
    }
    return 0;
}

int main(int argc, char **argv)
{
    return scenario(argc, argv);
}
