/* The hand-written part of the toolkit's library: finds Python, and ends the run. */
#define _GNU_SOURCE
#include "bridge.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static const struct emu_shim *shim;
static int hosted;

/* A debugger's breakpoint here stops at each finding, on the stack of the offending call. */
__attribute__((visibility("default"), noinline)) void aclnn_emu_on_finding(void)
{
    __asm__ volatile("" ::: "memory");
}

static void *open_or_explain(const char *path, int scope)
{
    void *library = dlopen(path, RTLD_NOW | scope);
    if (!library) {
        fprintf(stderr,
                "aclnn-emu: error: cannot load %s\n"
                "  fix: run `aclnn-emu doctor` from the installation that you use, then rebuild\n",
                dlerror());
    }
    return library;
}

static int host_python_fits(void)
{
    const char *(*get_version)(void) = (const char *(*)(void))dlsym(RTLD_DEFAULT, "Py_GetVersion");
    const char *wanted = emu_install.python_version;
    if (strncmp(get_version(), wanted, strlen(wanted)) == 0) {
        return 1;
    }
    fprintf(stderr,
            "aclnn-emu: error: this toolkit root needs Python %sx, but the process runs Python %.*s\n"
            "  fix: install aclnn-emu into that Python, and use its `aclnn-emu config --root`\n",
            wanted, (int)strcspn(get_version(), " "), get_version());
    return 0;
}

static const struct emu_shim *load_shim(void)
{
    if (hosted ? !host_python_fits() : !open_or_explain(emu_install.libpython, RTLD_GLOBAL)) {
        return NULL;
    }
    void *library = open_or_explain(emu_install.shim, RTLD_LOCAL);
    const struct emu_shim *found = library ? dlsym(library, "aclnn_emu_shim") : NULL;
    return found && found->start(&emu_install, hosted, aclnn_emu_on_finding) ? found : NULL;
}

static void start(void)
{
    int (*is_initialized)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    hosted = is_initialized && is_initialized();
    shim = load_shim();
}

uint64_t emu_forward(struct emu_function *function, const uint64_t *args, struct emu_caller caller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (shim) {
        return shim->call(function, args, caller);
    }
    if (!hosted) {
        fflush(NULL);
        _Exit(EMU_EXIT_CANNOT_START);
    }
    return function->if_broken;
}

#ifdef __GLIBC__
/* A handler registered by a destructor runs after every other one, so static destructors may
 * still release things, and calling exit again loses neither output nor coverage data. */
static void after_everything(int status, void *unused)
{
    (void)unused;
    if (shim && shim->finish() && (status & 0xFF) == 0) {
        exit(EMU_EXIT_FINDINGS);
    }
}

__attribute__((destructor)) static void unload(void)
{
    on_exit(after_everything, NULL);
}
#else
__attribute__((destructor)) static void unload(void)
{
    if (shim) {
        shim->finish();
    }
}
#endif
