/* Makes a row-major tensor's Layout as a copy of a model with other lengths, since decoding brings
 * new ones with each token. aclnn_emu._nn.layout holds the rules, and makes all others. */
#include "shim.h"

static struct {
    Py_ssize_t shape, array_shape, strides, byte_strides, array_strides, storage_shape;
    Py_ssize_t offset, byte_offset, size, nbytes, kind, pattern, run, extent;
} at;
static PyObject *model_for;

PyObject *describe_layouts(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *layout, *pattern;
    if (!PyArg_ParseTuple(args, "OOO", &layout, &pattern, &model_for)) {
        return NULL;
    }
    Py_INCREF(model_for);
#define FIND(type, name) (at.name = slot_offset(type, #name))
    int is_found = FIND(layout, shape) && FIND(layout, array_shape) && FIND(layout, strides) &&
                   FIND(layout, byte_strides) && FIND(layout, array_strides) &&
                   FIND(layout, storage_shape) && FIND(layout, offset) &&
                   FIND(layout, byte_offset) && FIND(layout, size) && FIND(layout, nbytes) &&
                   FIND(layout, kind) && FIND(layout, pattern) && FIND(pattern, run) &&
                   FIND(pattern, extent);
    return is_found ? Py_NewRef(Py_None) : NULL;
}

PyObject *copy_as(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t Py_UNUSED(count))
{
    if (!PyObject_TypeCheck(args[1], (PyTypeObject *)args[2])) {
        return PyErr_Format(PyExc_TypeError, "%R is no %R", args[1], args[2]);
    }
    return copy_slots(args[0], args[1], args[2]);
}

static PyObject *tuple_of(const int64_t *numbers, int64_t count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int64_t i = 0; tuple && i < count; ++i) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (number) {
            PyTuple_SET_ITEM(tuple, i, number);
        } else {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static PyObject *copy_of(PyObject *model)
{
    return copy_slots((PyObject *)Py_TYPE(model), model, (PyObject *)Py_TYPE(model));
}

static PyObject *stretched(PyObject *model, const struct record *record, int64_t stored,
                           int64_t size)
{
    int64_t rank = record->rank, byte_strides[USUAL_RANK];
    const int64_t *shape = record->lengths, *strides = shape + rank;
    int64_t itemsize = PyLong_AsLongLong(SLOT(model, at.nbytes)) /
                       PyLong_AsLongLong(SLOT(model, at.size));
    int64_t byte_offset = record->offset * itemsize;
    for (int axis = 0; axis < rank; ++axis) {
        byte_strides[axis] = shape[axis] > 1 ? strides[axis] * itemsize : 0;
    }
    PyObject *layout = copy_of(model), *pattern = copy_of(SLOT(model, at.pattern));
    int is_made = layout && pattern &&
                  give_slot(layout, at.shape, tuple_of(shape, rank)) &&
                  give_slot(layout, at.strides, tuple_of(strides, rank)) &&
                  give_slot(layout, at.byte_strides, tuple_of(byte_strides, rank)) &&
                  give_slot(layout, at.storage_shape, tuple_of(strides + rank, stored)) &&
                  give_slot(layout, at.offset, PyLong_FromLongLong(record->offset)) &&
                  give_slot(layout, at.byte_offset, PyLong_FromLongLong(byte_offset)) &&
                  give_slot(layout, at.size, PyLong_FromLongLong(size)) &&
                  give_slot(layout, at.nbytes, PyLong_FromLongLong(size * itemsize));
    if (is_made) {
        SET_SLOT(layout, at.array_shape, SLOT(layout, at.shape));
        SET_SLOT(layout, at.array_strides, SLOT(layout, at.byte_strides));
        SET_SLOT(layout, at.pattern, pattern);
        SET_SLOT(pattern, at.run, SLOT(layout, at.nbytes));
        SET_SLOT(pattern, at.extent, SLOT(layout, at.nbytes));
    } else {
        Py_CLEAR(layout);
    }
    Py_XDECREF(pattern);
    return layout;
}

PyObject *row_major_layout(PyObject *Py_UNUSED(module), PyObject *bytes)
{
    const struct record *record = (const struct record *)PyBytes_AS_STRING(bytes);
    int64_t rank = record->rank, size = 1;
    const int64_t *shape = record->lengths, *strides = shape + rank, most = 1ll << 56;
    for (int64_t axis = rank - 1; axis >= 0; --axis) {
        if (strides[axis] != size || shape[axis] < 1 || shape[axis] >= most / size) {
            Py_RETURN_NONE;
        }
        size *= shape[axis];
    }
    if (record->offset < 0 || record->offset >= most) {
        Py_RETURN_NONE;
    }
    PyObject *model = PyObject_CallFunction(model_for, "LLLi", record->dtype, record->format, rank,
                                            63 - __builtin_clzll(size));
    if (model && model != Py_None) {
        int64_t stored = (PyBytes_GET_SIZE(bytes) - offsetof(struct record, lengths)) / 8 - 2 * rank;
        Py_SETREF(model, stretched(model, record, stored, size));
    }
    return model;
}

/* Small lengths, each as the position of its first equal. The one at position 0 is 1. */
struct equalities {
    int count;
    long lengths[UINT8_MAX];
    uint8_t firsts[UINT8_MAX];
};

static int note_lengths(struct equalities *seen, PyObject *shape)
{
    if (seen->count + PyTuple_GET_SIZE(shape) > UINT8_MAX) {
        return 0;
    }
    for (Py_ssize_t axis = 0; axis < PyTuple_GET_SIZE(shape); ++axis) {
        long length = seen->lengths[seen->count] = PyLong_AsLong(PyTuple_GET_ITEM(shape, axis));
        uint8_t first = 0;
        while (seen->lengths[first] != length) {
            ++first;
        }
        seen->firsts[seen->count++] = first;
    }
    return 1;
}

PyObject *without_lengths(PyObject *Py_UNUSED(module), PyObject *const *args,
                          Py_ssize_t Py_UNUSED(count))
{
    PyObject *decoded = args[0], *places = args[1];
    Py_ssize_t count = PyTuple_GET_SIZE(decoded);
    PyObject *key = PyTuple_New(count + 1);
    for (Py_ssize_t i = 0; key && i < count; ++i) {
        PyTuple_SET_ITEM(key, i, Py_NewRef(PyTuple_GET_ITEM(decoded, i)));
    }
    struct equalities seen;
    seen.count = seen.lengths[0] = 1, seen.firsts[0] = 0;
    for (Py_ssize_t i = 0; key && i < PyList_GET_SIZE(places); ++i) {
        Py_ssize_t place = PyLong_AsSsize_t(PyList_GET_ITEM(places, i));
        PyObject *layout = PyTuple_GET_ITEM(decoded, place);
        if (layout == Py_None) {
            continue;
        }
        PyObject *kind = SLOT(layout, at.kind);
        if (!PyUnicode_GET_LENGTH(kind) || !note_lengths(&seen, SLOT(layout, at.shape))) {
            Py_DECREF(key);
            Py_RETURN_NONE;
        }
        PyTuple_SetItem(key, place, Py_NewRef(kind));
    }
    PyObject *firsts = key ? PyBytes_FromStringAndSize((char *)seen.firsts, seen.count) : NULL;
    if (!firsts || PyTuple_SetItem(key, count, firsts)) {
        Py_CLEAR(key);
    }
    return key;
}
