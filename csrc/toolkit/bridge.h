/* What the toolkit's library and the shim know of each other. The library must link without
 * Python, so everything that names a Python symbol lives in the shim, which it opens later. */
#ifndef ACLNN_EMU_BRIDGE_H
#define ACLNN_EMU_BRIDGE_H

#include <stdint.h>
#include <string.h>

enum { EMU_EXIT_FINDINGS = 70, EMU_EXIT_CANNOT_START = 125 };

/* One exported function. It is bound by name, so a library outlives an upgrade of the package. */
struct emu_function {
    const char *name;
    const char *module;    /* declares the operator; empty for a runtime function */
    const char *signature; /* the result, then each argument: i signed, u unsigned, d double */
    uint64_t if_broken;    /* the result when the emulator cannot run */
    uint64_t if_closed;    /* the result once it has shut down */
    void *handler;
};

/* The installation that a toolkit root was laid out for. */
struct emu_install {
    const char *root;
    const char *python;
    const char *python_version; /* with a final dot, as in "3.11." */
    const char *libpython;
    const char *shim;
    const char *const *import_paths; /* ends with NULL */
};

/* Where a stub was called from. */
struct emu_caller {
    void *return_address;
    void *frame;
};

struct emu_shim {
    /* Returns zero, after saying why, if the interpreter cannot start. */
    int (*start)(const struct emu_install *install, int hosted, void (*on_finding)(void));
    uint64_t (*call)(struct emu_function *function, const uint64_t *args, struct emu_caller caller);
    /* Makes the last reports. Returns nonzero if a finding fails the run. */
    int (*finish)(void);
};

extern const struct emu_install emu_install;
uint64_t emu_forward(struct emu_function *function, const uint64_t *args, struct emu_caller caller);

#define EMU_CALLER ((struct emu_caller){__builtin_return_address(0), __builtin_frame_address(0)})

static inline uint64_t emu_from_double(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double emu_to_double(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
