/* Redirects the functions that loaded modules import, by rewriting their relocated slots. */
#include "shim.h"

#if CAN_REDIRECT_IMPORTS
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct pass {
    const struct redirection *table;
    size_t count;
    unsigned long long loads;
    int has_begun, must_repeat, has_failed;
};

static const ElfW(Phdr) *segment_at(const struct dl_phdr_info *module, unsigned type,
                                    uintptr_t address)
{
    for (int i = 0; i < module->dlpi_phnum; ++i) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == type &&
            address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            return segment;
        }
    }
    return NULL;
}

/* The kernel adds zero to the word, and fails instead of faulting. */
static int is_writable(void *word)
{
    int unused = 0;
    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static void rewrite(struct pass *pass, const struct dl_phdr_info *module, void **slot, void *value)
{
    uintptr_t size = getpagesize(), page = (uintptr_t)slot & -size;
    /* The loader seals a page only if the RELRO segment reaches its end. */
    int is_sealed = segment_at(module, PT_GNU_RELRO, page + size - 1) != NULL;
    if (is_sealed == is_writable(slot)) {
        pass->must_repeat = 1; /* another thread is still loading the module */
    } else if (is_sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE)) {
        pass->has_failed = 1;
    } else {
        __atomic_store_n(slot, value, __ATOMIC_RELEASE);
        if (is_sealed) {
            mprotect((void *)page, size, PROT_READ);
        }
    }
}

static void redirect_slot(struct pass *pass, const struct dl_phdr_info *module,
                          const ElfW(Rela) *relocation, const char *name)
{
    for (const struct redirection *each = pass->table; each < pass->table + pass->count; ++each) {
        if (!each->real || *name != *each->name || strcmp(name, each->name)) {
            continue;
        }
        void **slot = (void **)(module->dlpi_addr + relocation->r_offset);
        if ((uintptr_t)slot % sizeof *slot) {
            return;
        }
        /* A slot that is bound lazily still points into its own module. */
        if (*slot == each->real || segment_at(module, PT_LOAD, (uintptr_t)*slot)) {
            rewrite(pass, module, slot, each->wrapper);
        } else if (!*slot || segment_at(module, PT_LOAD, module->dlpi_addr + (uintptr_t)*slot)) {
            pass->must_repeat = 1; /* not relocated yet */
        }
    }
}

static void redirect_module(struct pass *pass, const struct dl_phdr_info *module,
                            const ElfW(Dyn) *entry)
{
    uintptr_t tags[DT_JMPREL + 1] = {0};
    for (; entry->d_tag != DT_NULL; ++entry) {
        if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL) {
            tags[entry->d_tag] = entry->d_un.d_val;
        }
    }
    /* The loader does not always add the module's address to these. */
#define POINTER(tag) ((void *)(tags[tag] + (tags[tag] < module->dlpi_addr ? module->dlpi_addr : 0)))
    const ElfW(Sym) *symbols = POINTER(DT_SYMTAB);
    const char *names = POINTER(DT_STRTAB);
    const ElfW(Rela) *lists[] = {POINTER(DT_JMPREL), POINTER(DT_RELA)};
    size_t sizes[] = {tags[DT_PLTRELSZ], tags[DT_RELASZ]};
    for (int list = 0; list < 2; ++list) {
        for (size_t i = 0; i < sizes[list] / sizeof(ElfW(Rela)); ++i) {
            const ElfW(Rela) *relocation = &lists[list][i];
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
            if (symbol != symbols && symbol->st_shndx == SHN_UNDEF) {
                redirect_slot(pass, module, relocation, names + symbol->st_name);
            }
        }
    }
}

static int visit_module(struct dl_phdr_info *module, size_t Py_UNUSED(size), void *argument)
{
    struct pass *pass = argument;
    if (!pass->has_begun && pass->loads == module->dlpi_adds) {
        return 1;
    }
    pass->has_begun = 1;
    pass->loads = module->dlpi_adds;
    if (segment_at(module, PT_LOAD, (uintptr_t)&process) || strstr(module->dlpi_name, "san.so")) {
        return 0;
    }
    for (int i = 0; i < module->dlpi_phnum; ++i) {
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC) {
            uintptr_t entries = module->dlpi_addr + module->dlpi_phdr[i].p_vaddr;
            redirect_module(pass, module, (const ElfW(Dyn) *)entries);
        }
    }
    return 0;
}

/* Fails if the program defines the function, as with a sanitizer that is linked statically: its
 * calls then pass through no slot. */
static int find_real(struct redirection *each)
{
    Dl_info place;
    void *symbol = NULL, *module = NULL;
    each->real = dlsym(RTLD_DEFAULT, each->name);
    if (!each->real || !dladdr1(each->real, &place, &module, RTLD_DL_LINKMAP) ||
        *((struct link_map *)module)->l_name) {
        return 1;
    }
    dladdr1(each->real, &place, &symbol, RTLD_DL_SYMENT);
    if (!symbol || ((ElfW(Sym) *)symbol)->st_shndx != SHN_UNDEF) {
        return 0;
    }
    /* A program at a fixed address stands in for a function whose address it takes. */
    each->real = dlsym(dlopen(LIBC_SO, RTLD_LAZY), each->name);
    return 1;
}

int redirect_imports(struct redirection *table, size_t count)
{
    static enum { UNTRIED, WORKING, IMPOSSIBLE } state;
    static unsigned long long loads_seen;
    if (state == UNTRIED) {
        state = WORKING;
        for (size_t i = 0; i < count; ++i) {
            state = find_real(&table[i]) ? state : IMPOSSIBLE;
        }
        dlerror(); /* an older C library lacks some, which is no error of the program's */
    }
    if (state == IMPOSSIBLE) {
        return 0;
    }
    struct pass pass = {.table = table, .count = count, .loads = loads_seen};
    dl_iterate_phdr(visit_module, &pass);
    loads_seen = pass.must_repeat ? 0 : pass.loads;
    state = pass.has_failed ? IMPOSSIBLE : WORKING;
    return state == WORKING;
}
#endif
