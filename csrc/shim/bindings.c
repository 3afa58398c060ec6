/* Ties a launch's operands to memory. aclnn_emu._nn.binding holds the rules, and gets any operand
 * that is neither remembered nor plainly sound, so nothing here refuses or words an error. */
#include "shim.h"

enum { FEW_ACCESSES = 32, READ = 1 };

static struct {
    Py_ssize_t layout, was_bound, mode, name;
} operand_at;
static struct {
    Py_ssize_t kind, byte_offset, size, nbytes, pattern, shape, byte_strides, numpy_dtype;
} layout_at;
static struct {
    Py_ssize_t address, size, is_host, freed_by, mapped, backing;
} block_at;
static struct {
    Py_ssize_t block, start, end, pattern, mode, name, is_exact;
} access_at;
static struct {
    Py_ssize_t address;
} tensor_at;
static PyObject *tensor_type, *access_type, *array_type;

PyObject *describe_bindings(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *operand_type, *layout_type, *block_type;
    if (!PyArg_ParseTuple(args, "OOOOOO", &tensor_type, &operand_type, &layout_type, &block_type,
                          &access_type, &array_type)) {
        return NULL;
    }
    Py_INCREF(args); /* keeps the types */
#define FIND(owner, name) (owner##_at.name = slot_offset(owner##_type, #name))
    int is_found = FIND(tensor, address) && FIND(operand, layout) && FIND(operand, was_bound) &&
                   FIND(operand, mode) && FIND(operand, name) && FIND(layout, kind) &&
                   FIND(layout, byte_offset) && FIND(layout, size) && FIND(layout, nbytes) &&
                   FIND(layout, pattern) && FIND(layout, shape) && FIND(layout, numpy_dtype) &&
                   FIND(layout, byte_strides) &&
                   FIND(block, address) && FIND(block, size) && FIND(block, is_host) &&
                   FIND(block, freed_by) && FIND(block, mapped) && FIND(block, backing) &&
                   FIND(access, block) && FIND(access, start) && FIND(access, end) &&
                   FIND(access, pattern) && FIND(access, mode) && FIND(access, name) &&
                   FIND(access, is_exact);
    return is_found ? Py_NewRef(Py_None) : NULL;
}

#define FIELD(owner, name) SLOT(owner, owner##_at.name)
#define NUMBER(owner, name) PyLong_AsUnsignedLongLongMask(FIELD(owner, name))

/* For a small, row-major tensor that lies whole and aligned in a device block; else None. */
static PyObject *sound_binding(PyObject *operand, PyObject *tensor, PyObject *block)
{
    PyObject *layout = FIELD(operand, layout);
    if (block == Py_None || FIELD(block, is_host) == Py_True || FIELD(block, mapped) != Py_None ||
        FIELD(block, freed_by) != Py_None) {
        Py_RETURN_NONE;
    }
    uint64_t address = NUMBER(tensor, address), bytes = NUMBER(layout, nbytes);
    uint64_t start = address - NUMBER(block, address) + NUMBER(layout, byte_offset);
    if (start + bytes > NUMBER(block, size) || address % (bytes / NUMBER(layout, size))) {
        Py_RETURN_NONE;
    }
    PyObject *access = new_instance(access_type), *array = NULL;
    if (access && give_slot(access, access_at.start, PyLong_FromUnsignedLongLong(start)) &&
        give_slot(access, access_at.end, PyLong_FromUnsignedLongLong(start + bytes))) {
        SET_SLOT(access, access_at.block, block);
        SET_SLOT(access, access_at.pattern, FIELD(layout, pattern));
        SET_SLOT(access, access_at.mode, FIELD(operand, mode));
        SET_SLOT(access, access_at.name, FIELD(operand, name));
        SET_SLOT(access, access_at.is_exact, Py_True);
        PyObject *view[] = {FIELD(layout, shape), FIELD(layout, numpy_dtype), FIELD(block, backing),
                            FIELD(access, start), FIELD(layout, byte_strides)};
        array = PyObject_Vectorcall(array_type, view, 5, NULL);
    }
    PyObject *binding = array ? PyTuple_Pack(2, access, array) : NULL;
    Py_XDECREF(array);
    Py_XDECREF(access);
    return binding;
}

/* `tools` is explained in shim.pyi. */
static PyObject *binding_of(PyObject *tools, PyObject *call, PyObject *operand, PyObject *tensor)
{
    enum { REMEMBERED, LIVE_BLOCKS, FIND_BLOCK, BIND_WITH_CARE };
    PyObject *address = FIELD(tensor, address), *layout = FIELD(operand, layout), *binding = NULL;
    if (FIELD(operand, was_bound) == Py_True) {
        PyObject *key = PyTuple_Pack(2, operand, address);
        binding = key ? PyDict_GetItemWithError(PyTuple_GET_ITEM(tools, REMEMBERED), key) : NULL;
        Py_XINCREF(binding);
        Py_XDECREF(key);
    } else if (PyUnicode_GET_LENGTH(FIELD(layout, kind))) {
        PyObject *block = PyDict_GetItemWithError(PyTuple_GET_ITEM(tools, LIVE_BLOCKS), address);
        block = block ? Py_NewRef(block)
                      : PyObject_CallOneArg(PyTuple_GET_ITEM(tools, FIND_BLOCK), address);
        binding = block ? sound_binding(operand, tensor, block) : NULL;
        Py_XDECREF(block);
        SET_SLOT(operand, operand_at.was_bound, binding == Py_None ? Py_False : Py_True);
    }
    if (binding == Py_None || (!binding && !PyErr_Occurred())) {
        PyObject *args[] = {call, operand, address};
        Py_XSETREF(binding,
                   PyObject_Vectorcall(PyTuple_GET_ITEM(tools, BIND_WITH_CARE), args, 3, NULL));
    }
    return binding;
}

PyObject *bind_operands(PyObject *Py_UNUSED(module), PyObject *const *args,
                        Py_ssize_t Py_UNUSED(count))
{
    PyObject *tools = args[0], *call = args[1], *descriptors = args[2], *operands = args[3];
    PyObject *accesses = args[4], *arrays = args[5];
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(descriptors); ++i) {
        PyObject *tensor = PyList_GET_ITEM(descriptors, i);
        if ((PyObject *)Py_TYPE(tensor) != tensor_type) {
            continue;
        }
        PyObject *operand = PyList_GetItem(operands, PyList_GET_SIZE(arrays));
        PyObject *binding = operand ? binding_of(tools, call, operand, tensor) : NULL;
        PyObject *access = binding ? PyTuple_GET_ITEM(binding, 0) : NULL;
        int has_failed = !access || (access != Py_None && PyList_Append(accesses, access)) ||
                         PyList_Append(arrays, PyTuple_GET_ITEM(binding, 1));
        Py_XDECREF(binding);
        if (has_failed) {
            return NULL;
        }
    }
    Py_RETURN_NONE;
}

PyObject *may_overlap(PyObject *Py_UNUSED(module), PyObject *accesses)
{
    Py_ssize_t count = PyList_GET_SIZE(accesses);
    int may = count > FEW_ACCESSES;
    for (Py_ssize_t i = 0; !may && i < count; ++i) {
        PyObject *access = PyList_GET_ITEM(accesses, i);
        for (Py_ssize_t j = 0; !may && j < i; ++j) {
            PyObject *other = PyList_GET_ITEM(accesses, j);
#define OTHERS(name) PyLong_AsUnsignedLongLongMask(SLOT(other, access_at.name))
            may = SLOT(other, access_at.block) == FIELD(access, block) &&
                  (OTHERS(mode) | NUMBER(access, mode)) != READ &&
                  OTHERS(start) < NUMBER(access, end) && NUMBER(access, start) < OTHERS(end);
        }
    }
    return PyBool_FromLong(may);
}
