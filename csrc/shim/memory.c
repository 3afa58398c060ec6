/* Raw memory. The program's pointers are touched under a guard, so that a bad one raises
 * BadAddress, and through memcpy, so that AddressSanitizer checks them. */
#include "shim.h"

#include <sys/mman.h>

enum { LARGE_COPY = 1 << 16 };

PyObject *bad_address_error;

struct rows {
    char *target;
    const char *source;
    size_t width, height, target_pitch, source_pitch;
};

static __attribute__((noinline)) void move_rows(const struct rows *rows)
{
    for (size_t row = 0; row < rows->height; ++row) {
        memmove(rows->target + row * rows->target_pitch, rows->source + row * rows->source_pitch,
                rows->width);
    }
}

/* `source` holds the 32-bit pattern. */
static __attribute__((noinline)) void repeat_word(const struct rows *rows)
{
    if (memcmp(rows->source, rows->source + 1, 3) == 0) {
        memset(rows->target, *rows->source, rows->width);
        return;
    }
    for (size_t done = 0; done + 4 <= rows->width; done += 4) {
        memcpy(rows->target + done, rows->source, 4);
    }
}

static __attribute__((noinline)) int survives(void (*work)(const struct rows *),
                                              const struct rows *rows)
{
    sigjmp_buf escape;
    if (sigsetjmp(escape, 0)) {
        this_thread.on_fault = NULL;
        return 0;
    }
    this_thread.on_fault = &escape;
    work(rows);
    this_thread.on_fault = NULL;
    return 1;
}

static int guarded(void (*work)(const struct rows *), const struct rows *rows)
{
    PyThreadState *python = rows->width * rows->height >= LARGE_COPY ? PyEval_SaveThread() : NULL;
    int done = survives(work, rows);
    if (python) {
        PyEval_RestoreThread(python);
    }
    if (!done) {
        PyErr_SetNone(bad_address_error);
    }
    return done;
}

static int unpack(PyObject *const *args, Py_ssize_t count, size_t *values, Py_ssize_t wanted)
{
    if (count < wanted) {
        PyErr_SetString(PyExc_TypeError, "too few arguments");
        return 0;
    }
    for (Py_ssize_t i = 0; i < wanted; ++i) {
        values[i] = PyLong_AsUnsignedLongLongMask(args[i]);
    }
    return !PyErr_Occurred();
}

static int move(void *target, const void *source, size_t size)
{
    return guarded(move_rows, &(struct rows){target, source, size, 1, 0, 0});
}

int try_copy(void *target, const void *source, size_t size)
{
    return !size || survives(move_rows, &(struct rows){target, source, size, 1, 0, 0});
}

PyObject *read_bytes(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    size_t value[2];
    if (!unpack(args, count, value, 2)) {
        return NULL;
    }
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)value[1]);
    if (bytes && !move(PyBytes_AS_STRING(bytes), (void *)value[0], value[1])) {
        Py_CLEAR(bytes);
    }
    return bytes;
}

PyObject *read_string(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    char text[4096];
    size_t address, length = 0;
    if (!unpack(args, count, &address, 1)) {
        return NULL;
    }
    for (; length < sizeof text; ++length) {
        if (!move(&text[length], (char *)address + length, 1)) {
            return NULL;
        }
        if (!text[length]) {
            break;
        }
    }
    return PyUnicode_DecodeFSDefaultAndSize(text, (Py_ssize_t)length);
}

PyObject *write_bytes(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    size_t address;
    char *data;
    Py_ssize_t size;
    if (count != 2) {
        return PyErr_Format(PyExc_TypeError, "expected an address and bytes");
    }
    if (!unpack(args, count, &address, 1) || PyBytes_AsStringAndSize(args[1], &data, &size) < 0) {
        return NULL;
    }
    return move((void *)address, data, (size_t)size) ? Py_NewRef(Py_None) : NULL;
}

PyObject *write_words(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    size_t value[4];
    if (!unpack(args, count, value, 4)) {
        return NULL;
    }
    return PyBool_FromLong(value[0] && value[2] && try_copy((void *)value[0], &value[1], 8) &&
                           try_copy((void *)value[2], &value[3], 8));
}

PyObject *copy_rows(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    size_t value[6];
    if (!unpack(args, count, value, 6)) {
        return NULL;
    }
    struct rows rows = {(char *)value[0], (char *)value[1], value[2], value[3], value[4], value[5]};
    return guarded(move_rows, &rows) ? Py_NewRef(Py_None) : NULL;
}

PyObject *fill_words(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    size_t value[3];
    if (!unpack(args, count, value, 3)) {
        return NULL;
    }
    uint32_t word = (uint32_t)value[1];
    struct rows rows = {(char *)value[0], (char *)&word, value[2], 1, 0, 0};
    return guarded(repeat_word, &rows) ? Py_NewRef(Py_None) : NULL;
}

PyObject *map_pages(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long size, address = 0, offset = 0;
    int protection, file = -1;
    if (!PyArg_ParseTuple(args, "Ki|KiK", &size, &protection, &address, &file, &offset)) {
        return NULL;
    }
    int flags = MAP_NORESERVE | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
    void *pages = mmap((void *)address, size, protection, flags | (address ? MAP_FIXED : 0), file,
                       (off_t)offset);
    return pages == MAP_FAILED ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromVoidPtr(pages);
}

PyObject *map_private_page(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long address;
    int file;
    if (!PyArg_ParseTuple(args, "Ki", &address, &file)) {
        return NULL;
    }
    void *page = mmap((void *)address, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0);
    return page == MAP_FAILED ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

PyObject *unmap_pages(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long address, size;
    if (!PyArg_ParseTuple(args, "KK", &address, &size)) {
        return NULL;
    }
    munmap((void *)address, size);
    Py_RETURN_NONE;
}

/* Only a wish, which some systems lack or refuse. */
PyObject *prefer_huge_pages(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long address, size;
    if (!PyArg_ParseTuple(args, "KK", &address, &size)) {
        return NULL;
    }
#ifdef MADV_HUGEPAGE
    madvise((void *)address, size, MADV_HUGEPAGE);
#endif
    Py_RETURN_NONE;
}

PyObject *protect_pages(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long address, size;
    int protection;
    if (!PyArg_ParseTuple(args, "KKi", &address, &size, &protection)) {
        return NULL;
    }
    int is_done = mprotect((void *)address, size, protection) == 0;
    note_protection(address, size);
    return PyBool_FromLong(is_done);
}
