/* The modules that are loaded: which one holds an address, and what the program links. */
#include "shim.h"

#include <dlfcn.h>
#ifndef __APPLE__
#include <link.h>
#endif

struct place {
    uintptr_t address;
    const char *path; /* empty for the program, and null where no module is */
    uintptr_t bias;
};

#ifdef __APPLE__
#include <mach-o/dyld.h>

static struct place place_of(uintptr_t address)
{
    Dl_info module = {0};
    dladdr((void *)address, &module);
    return (struct place){address, module.dli_fname, (uintptr_t)module.dli_fbase};
}

unsigned long long count_loaded_modules(void)
{
    return _dyld_image_count();
}

int program_needs(const char *library)
{
    return strcmp(library, CXX_LIBRARY) == 0;
}

#else
static int match_module(struct dl_phdr_info *module, size_t Py_UNUSED(size), void *argument)
{
    struct place *place = argument;
    for (int i = 0; i < module->dlpi_phnum; ++i) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t offset = place->address - module->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz) {
            place->path = module->dlpi_name;
            place->bias = module->dlpi_addr;
            return 1;
        }
    }
    return 0;
}

static struct place place_of(uintptr_t address)
{
    struct place place = {.address = address};
    dl_iterate_phdr(match_module, &place);
    return place;
}

static int read_count(struct dl_phdr_info *module, size_t Py_UNUSED(size), void *count)
{
    *(unsigned long long *)count = module->dlpi_adds;
    return 1;
}

unsigned long long count_loaded_modules(void)
{
    unsigned long long count = 0;
    dl_iterate_phdr(read_count, &count);
    return count;
}

enum { FOUND = 1, REACHED_OURS };

/* Stops at our own module, since those after it are NumPy's. A sanitizer's needs do not count. */
static int find_user(struct dl_phdr_info *module, size_t size, void *library)
{
    if (match_module(module, size, &(struct place){.address = (uintptr_t)&process})) {
        return REACHED_OURS;
    }
    for (int i = 0; i < module->dlpi_phnum && !strstr(module->dlpi_name, "san.so"); ++i) {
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
            if (entry->d_tag == DT_NEEDED && strstr((char *)names + entry->d_un.d_val, library)) {
                return FOUND;
            }
        }
    }
    return 0;
}

int program_needs(const char *library)
{
    return dl_iterate_phdr(find_user, (void *)library) == FOUND;
}
#endif

PyObject *locate(PyObject *Py_UNUSED(module), PyObject *address)
{
    struct place place = place_of(PyLong_AsUnsignedLongLongMask(address));
    if (!place.path) {
        Py_RETURN_NONE;
    }
    return Py_BuildValue("NK", PyUnicode_DecodeFSDefault(place.path),
                         (unsigned long long)(place.address - place.bias));
}

static int is_beside(uintptr_t address, const void *landmark)
{
    struct place place = place_of(address);
    return place.path && place.bias == place_of((uintptr_t)landmark).bias;
}

int is_in_shim(uintptr_t address)
{
    return is_beside(address, &process);
}

/* The program may hold a stand-in for any symbol of Python's, but not for this text. */
int is_in_python(uintptr_t address)
{
    return is_beside(address, Py_GetCopyright());
}

int is_python_in_program(void)
{
    const char *path = place_of((uintptr_t)Py_GetCopyright()).path;
    return path && !*path;
}

int is_in_library(uintptr_t address, const char *name)
{
    const char *path = place_of(address).path;
    const char *file = path ? strrchr(path, '/') : NULL;
    return file && strstr(file, name);
}

/* conda and Debian load OpenBLAS under the names of the standard libraries. */
int is_in_blas(uintptr_t address)
{
    return is_in_library(address, "blas") || is_in_library(address, "lapack");
}
