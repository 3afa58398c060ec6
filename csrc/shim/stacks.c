/* Records the program's stack on every call, cheaply, and finds the module of an address. */
#include "shim.h"

#include <dlfcn.h>
#include <unwind.h>
#ifndef __APPLE__
#include <link.h>
#endif

/* Unwinding costs more than the rest of a call. A stack seen before is recognised instead: the
 * same stub frame, and every return address still in the place where it was found. */
struct known_stack {
    struct emu_caller caller;
    int depth;
    void *frames[MAX_FRAMES];
    void *const *places[MAX_FRAMES];
    PyObject *tuple;
};

enum { SETS = 128, WAYS = 8 };
static struct known_stack known[SETS][WAYS]; /* guarded by the interpreter lock */

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct known_stack *stack = argument;
    void *address = (void *)_Unwind_GetIP(context);
    if (stack->depth == 0 && address != stack->caller.return_address) {
        return _URC_NO_REASON; /* still our own frames */
    }
    if (!address) {
        return _URC_END_OF_STACK;
    }
    stack->frames[stack->depth] = address;
    stack->places[stack->depth] = (void *const *)_Unwind_GetCFA(context) - 1;
    return ++stack->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Never true where calls do not push the return address, as on Arm, which always unwinds. */
static int is_current(const struct known_stack *stack, struct emu_caller caller)
{
    if (stack->caller.frame != caller.frame ||
        stack->caller.return_address != caller.return_address) {
        return 0;
    }
    for (int i = 0; i < stack->depth; ++i) {
        if (*stack->places[i] != stack->frames[i]) {
            return 0;
        }
    }
    return 1;
}

PyObject *tuple_of_frames(void *const *frames, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; ++i) {
        PyObject *frame = PyLong_FromVoidPtr(frames[i]);
        if (!frame) {
            Py_CLEAR(tuple);
        } else {
            PyTuple_SET_ITEM(tuple, i, frame);
        }
    }
    return tuple;
}

PyObject *stack_of(struct emu_caller caller)
{
    static unsigned victim;
    uint64_t key = (uintptr_t)caller.return_address + ((uintptr_t)caller.frame << 12);
    struct known_stack *set = known[(key * 0x9E3779B97F4A7C15u >> 32) % SETS];
    for (int way = 0; way < WAYS; ++way) {
        if (is_current(&set[way], caller)) {
            return Py_NewRef(set[way].tuple);
        }
    }
    struct known_stack stack = {.caller = caller};
    _Unwind_Backtrace(add_frame, &stack);
    stack.tuple = tuple_of_frames(stack.frames, stack.depth);
    if (stack.tuple) {
        struct known_stack *slot = &set[victim++ % WAYS];
        Py_XDECREF(slot->tuple);
        *slot = stack;
    }
    return Py_XNewRef(stack.tuple);
}

struct module_search {
    uintptr_t address;
    const char *path;
    uintptr_t bias;
};

#ifndef __APPLE__
static int match_module(struct dl_phdr_info *module, size_t Py_UNUSED(size), void *argument)
{
    struct module_search *search = argument;
    for (int i = 0; i < module->dlpi_phnum; ++i) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t offset = search->address - module->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz) {
            search->path = module->dlpi_name;
            search->bias = module->dlpi_addr;
            return 1;
        }
    }
    return 0;
}
#endif

PyObject *locate(PyObject *Py_UNUSED(module), PyObject *address)
{
    struct module_search search = {.address = PyLong_AsUnsignedLongLongMask(address)};
#ifdef __APPLE__
    Dl_info module;
    if (dladdr((void *)search.address, &module)) {
        search.path = module.dli_fname;
        search.bias = (uintptr_t)module.dli_fbase;
    }
#else
    dl_iterate_phdr(match_module, &search);
#endif
    if (!search.path) {
        Py_RETURN_NONE;
    }
    return Py_BuildValue("NK", PyUnicode_DecodeFSDefault(search.path),
                         (unsigned long long)(search.address - search.bias));
}

#ifndef __APPLE__
/* Stops at our own module, since those after it are NumPy's. */
static int find_cxx_user(struct dl_phdr_info *module, size_t size, void *is_found)
{
    struct module_search ours = {.address = (uintptr_t)known};
    if (strstr(module->dlpi_name, "san.so") || match_module(module, size, &ours)) {
        return ours.path != NULL;
    }
    for (int i = 0; i < module->dlpi_phnum; ++i) {
        if (module->dlpi_phdr[i].p_type != PT_DYNAMIC) {
            continue;
        }
        const ElfW(Dyn) *first = (void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr), *entry;
        uintptr_t names = 0;
        for (entry = first; entry->d_tag != DT_NULL; ++entry) {
            names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
        }
        names += names < module->dlpi_addr ? module->dlpi_addr : 0; /* not every loader adds it */
        for (entry = first; entry->d_tag != DT_NULL; ++entry) {
            if (entry->d_tag == DT_NEEDED && strstr((char *)names + entry->d_un.d_val, "c++.so")) {
                return *(int *)is_found = 1;
            }
        }
    }
    return 0;
}
#endif

/* GCC's UBSan brings the C++ library into a C program too, so its presence says nothing. */
int program_needs_cxx(void)
{
#ifdef __APPLE__
    return 1;
#else
    int is_found = 0;
    dl_iterate_phdr(find_cxx_user, &is_found);
    return is_found;
#endif
}
