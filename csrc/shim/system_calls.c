/* A system call on a protected page fails with EFAULT instead of faulting. So where a protected
 * page also holds bytes that the program may use, a wrapper touches the buffer first. */
#include "shim.h"

#if CAN_REDIRECT_IMPORTS
#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* The section tells these frames from the program's. */
#define WRAPPING __attribute__((section("emu_wrappers")))
extern const char __start_emu_wrappers[] __attribute__((visibility("hidden")));
extern const char __stop_emu_wrappers[] __attribute__((visibility("hidden")));

enum { MAX_PAGES = 64, MAX_BUFFERS = 512, BUFFERS_PER_CALL = 4 };
static const double LONGEST_ARMING_SECONDS = 0.2;

static struct page {
    _Atomic uintptr_t address;
    _Atomic double arming_until; /* between being listed and being protected */
} pages[MAX_PAGES];
static atomic_int page_count;
static uintptr_t page_size;

/* Those of the calls in progress. A call publishes its buffer and then looks at the pages, and
 * share_page does the reverse, so at least one sees the other. */
static struct buffer {
    _Atomic uintptr_t start, end;
} buffers[MAX_BUFFERS];
static atomic_int unlisted_calls;

struct use {
    struct buffer *listed[BUFFERS_PER_CALL];
    int count, is_unlisted;
};

WRAPPING static void end_use(struct use *use)
{
    for (int i = 0; i < use->count; ++i) {
        atomic_store_explicit(&use->listed[i]->end, 0, memory_order_relaxed);
        atomic_store_explicit(&use->listed[i]->start, 0, memory_order_release);
    }
    if (use->is_unlisted) {
        unlisted_calls -= 1;
    }
}

WRAPPING static void publish(struct use *use, uintptr_t start, uintptr_t end)
{
    if (use->count == BUFFERS_PER_CALL) {
        struct buffer *last = use->listed[use->count - 1];
        last->start = Py_MIN(last->start, start);
        last->end = Py_MAX(last->end, end);
        return;
    }
    for (struct buffer *each = buffers; each < buffers + MAX_BUFFERS; ++each) {
        uintptr_t none = 0;
        if (!each->start && atomic_compare_exchange_strong(&each->start, &none, start)) {
            each->end = end;
            use->listed[use->count++] = each;
            return;
        }
    }
    unlisted_calls += !use->is_unlisted;
    use->is_unlisted = 1;
}

WRAPPING static void use_bytes(struct use *use, uintptr_t start, size_t size)
{
    if (!start || start + size <= start) {
        return;
    }
    publish(use, start, start + size);
    for (struct page *page = pages; page_count && page < pages + MAX_PAGES; ++page) {
        uintptr_t address = page->address;
        if (address && address < start + size && start < address + page_size) {
            while (page->address == address && seconds_now() < page->arming_until) {
                sleep_seconds(1e-4);
            }
            (void)*(volatile const char *)Py_MAX(start, address);
        }
    }
}

WRAPPING static void use_vector(struct use *use, uintptr_t address, size_t count)
{
    const struct iovec *vector = (const struct iovec *)address;
    for (size_t i = 0; vector && count <= IOV_MAX && i < count; ++i) {
        use_bytes(use, (uintptr_t)vector[i].iov_base, vector[i].iov_len);
    }
}

WRAPPING static void use_messages(struct use *use, uintptr_t address, unsigned count)
{
    for (unsigned i = 0; address && i < Py_MIN(count, IOV_MAX); ++i) {
        const struct msghdr *message = (const void *)(address + i * sizeof(struct mmsghdr));
        use_vector(use, (uintptr_t)message->msg_iov, message->msg_iovlen);
        use_bytes(use, (uintptr_t)message->msg_name, message->msg_namelen);
        use_bytes(use, (uintptr_t)message->msg_control, message->msg_controllen);
    }
}

/* Where a function's arguments, a to f, name its buffers. */
#define FIRST use_bytes(&use, a, b)
#define SECOND use_bytes(&use, b, c)
#define ITEMS use_bytes(&use, a, b * c)
#define CHECKED_ITEMS use_bytes(&use, a, c * d)
#define VECTOR use_vector(&use, b, (unsigned)c)
#define MESSAGE use_messages(&use, b, 1)
#define MESSAGES use_messages(&use, b, c)

/* These are also the names of system calls, with the same arguments. */
#define SYSTEM_CALLS(X) \
    X(read, SECOND) X(write, SECOND) X(pread64, SECOND) X(pwrite64, SECOND) \
    X(readv, VECTOR) X(writev, VECTOR) X(preadv, VECTOR) X(pwritev, VECTOR) \
    X(preadv2, VECTOR) X(pwritev2, VECTOR) X(recvfrom, SECOND) X(sendto, SECOND) \
    X(recvmsg, MESSAGE) X(sendmsg, MESSAGE) X(recvmmsg, MESSAGES) X(sendmmsg, MESSAGES) \
    X(getrandom, FIRST)
#define FUNCTIONS(X) \
    SYSTEM_CALLS(X) X(pread, SECOND) X(pwrite, SECOND) X(recv, SECOND) X(send, SECOND) \
    X(preadv64, VECTOR) X(pwritev64, VECTOR) X(preadv64v2, VECTOR) X(pwritev64v2, VECTOR) \
    X(__read_chk, SECOND) X(__pread_chk, SECOND) X(__pread64_chk, SECOND) \
    X(__recv_chk, SECOND) X(__recvfrom_chk, SECOND) X(getentropy, FIRST) \
    X(fread, ITEMS) X(fwrite, ITEMS) X(fread_unlocked, ITEMS) X(fwrite_unlocked, ITEMS) \
    X(__fread_chk, CHECKED_ITEMS) X(__fread_unlocked_chk, CHECKED_ITEMS)

#define INDEX(name, buffers) INDEX_##name,
enum { FUNCTIONS(INDEX) INDEX_syscall, FUNCTION_COUNT };
static struct redirection redirections[FUNCTION_COUNT];

/* Every argument and result travels in an integer register, so one signature serves them all. */
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
#define USE __attribute__((cleanup(end_use))) struct use use = {0}
#define WRAPPER(name, buffers) \
    WRAPPING static long wrap_##name(PARAMETERS) \
    { \
        USE; \
        if (!this_thread.inside) { \
            buffers; \
        } \
        return ((long (*)(PARAMETERS))redirections[INDEX_##name].real)(a, b, c, d, e, f); \
    }
FUNCTIONS(WRAPPER)

WRAPPING static long wrap_syscall(long number, PARAMETERS)
{
    long (*real)(long, ...) = redirections[INDEX_syscall].real;
#define CASE(name, buffers) \
    if (number == SYS_##name && !this_thread.inside) { \
        USE; \
        buffers; \
        return real(number, a, b, c, d, e, f); \
    }
    SYSTEM_CALLS(CASE)
    return real(number, a, b, c, d, e, f);
}

#define REDIRECTION(name, buffers) {#name, wrap_##name, NULL},
static struct redirection redirections[] = {FUNCTIONS(REDIRECTION) REDIRECTION(syscall, )};

int is_in_wrapper(uintptr_t address)
{
    return address >= (uintptr_t)__start_emu_wrappers && address < (uintptr_t)__stop_emu_wrappers;
}

PyObject *hook_system_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(redirect_imports(redirections, FUNCTION_COUNT));
}

static struct page *entry_of(uintptr_t address)
{
    for (struct page *page = pages; page < pages + MAX_PAGES; ++page) {
        if (page->address == address) {
            return page;
        }
    }
    return NULL;
}

static uintptr_t page_of(PyObject *address)
{
    page_size = getpagesize();
    return PyLong_AsUnsignedLongLongMask(address) & -page_size;
}

static int is_in_use(uintptr_t page)
{
    for (struct buffer *each = buffers; each < buffers + MAX_BUFFERS; ++each) {
        if (each->end > page && each->start < page + page_size) {
            return 1;
        }
    }
    return unlisted_calls > 0;
}

static void unlist(struct page *page)
{
    page->address = 0;
    page_count -= 1;
}

PyObject *share_page(PyObject *Py_UNUSED(module), PyObject *place)
{
    uintptr_t address = page_of(place);
    struct page *known = entry_of(address), *page = known ? known : entry_of(0);
    if (!page || !address) {
        Py_RETURN_FALSE;
    }
    page->arming_until = seconds_now() + LONGEST_ARMING_SECONDS;
    page_count += !known;
    page->address = address;
    if (!is_in_use(address)) {
        Py_RETURN_TRUE;
    }
    page->arming_until = 0;
    if (!known) {
        unlist(page);
    }
    Py_RETURN_FALSE;
}

PyObject *unshare_page(PyObject *Py_UNUSED(module), PyObject *place)
{
    uintptr_t address = page_of(place);
    struct page *page = address ? entry_of(address) : NULL;
    if (page) {
        unlist(page);
    }
    Py_RETURN_NONE;
}

void note_protection(uintptr_t address, size_t size)
{
    for (struct page *page = pages; page_count && page < pages + MAX_PAGES; ++page) {
        if (page->address - address < size) {
            page->arming_until = 0;
        }
    }
}

#else
int is_in_wrapper(uintptr_t Py_UNUSED(address))
{
    return 0;
}

PyObject *hook_system_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    Py_RETURN_FALSE;
}

PyObject *share_page(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(place))
{
    Py_RETURN_FALSE;
}

PyObject *unshare_page(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(place))
{
    Py_RETURN_NONE;
}

void note_protection(uintptr_t Py_UNUSED(address), size_t Py_UNUSED(size)) {}
#endif
