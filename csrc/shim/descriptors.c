/* The commonest calls of all, while their arguments are sound. Anything else goes to the Python
 * function that holds the rules, so nothing here refuses or words an error. */
#include "shim.h"

static PyObject *tensor_type, *layout_of_record, *create_with_care;
static Py_ssize_t layout_at, address_at;

/* Its arguments are the Call and those of aclCreateTensor. */
static PyObject *create_tensor(PyObject *Py_UNUSED(self), PyObject *const *args, Py_ssize_t count)
{
    enum { CALL, SHAPE, RANK, DTYPE, STRIDES, OFFSET, FORMAT, STORAGE, STORAGE_RANK, DATA };
    uint64_t value[DATA];
    for (int i = SHAPE; i < DATA; ++i) {
        value[i] = PyLong_AsUnsignedLongLongMask(args[i]);
    }
    uint64_t rank = value[RANK], stored = value[STORAGE_RANK];
    struct record record = {rank, value[OFFSET], value[DTYPE], value[FORMAT], {0}};
    if (rank > USUAL_RANK || stored > USUAL_RANK || (rank && !value[STRIDES]) ||
        !try_copy(record.lengths, (void *)value[SHAPE], rank * 8) ||
        !try_copy(record.lengths + rank, (void *)value[STRIDES], rank * 8) ||
        !try_copy(record.lengths + 2 * rank, (void *)value[STORAGE], stored * 8)) {
        return PyObject_Vectorcall(create_with_care, args, count, NULL);
    }
    PyObject *key = PyBytes_FromStringAndSize((char *)&record, (4 + 2 * rank + stored) * 8);
    PyObject *layout = key ? PyObject_CallOneArg(layout_of_record, key) : NULL;
    PyObject *tensor = layout ? new_instance(tensor_type) : NULL, *handle = NULL;
    if (tensor) {
        SET_SLOT(tensor, layout_at, layout);
        SET_SLOT(tensor, address_at, args[DATA]);
        handle = add_handle(current_handles(), tensor, args[CALL]);
    }
    Py_XDECREF(tensor);
    Py_XDECREF(layout);
    Py_XDECREF(key);
    return handle;
}

PyObject *tensor_creator(PyObject *Py_UNUSED(module), PyObject *args)
{
    static PyMethodDef definition = {"aclCreateTensor", FAST(create_tensor)};
    int is_known = PyArg_ParseTuple(args, "OOO", &tensor_type, &layout_of_record, &create_with_care) &&
                   (layout_at = slot_offset(tensor_type, "layout")) &&
                   (address_at = slot_offset(tensor_type, "address"));
    return is_known ? PyCFunction_New(&definition, args) : NULL;
}

/* `self` holds the descriptor's type and the Python function. */
static PyObject *destroy(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    PyObject *handles = current_handles(), *item = live_object(handles, args[1]);
    if (!item || (PyObject *)Py_TYPE(item) != PyTuple_GET_ITEM(self, 0)) {
        return PyObject_Vectorcall(PyTuple_GET_ITEM(self, 1), args, count, NULL);
    }
    return remove_handle(handles, item, args[0], NULL, NULL) ? Py_NewRef(Py_None) : NULL;
}

PyObject *destroyer(PyObject *Py_UNUSED(module), PyObject *args)
{
    static PyMethodDef definition = {"destroy", FAST(destroy)};
    return PyCFunction_New(&definition, args);
}

/* A decoder is a tuple: a parameter's `decode`, and for a plain one the type and slot to read. */
static PyObject *decode_one(PyObject *decoder, PyObject *raw, PyObject *handles, PyObject *used)
{
    PyObject *item = PyTuple_GET_SIZE(decoder) > 1 ? live_object(handles, raw) : NULL;
    if (!item || (PyObject *)Py_TYPE(item) != PyTuple_GET_ITEM(decoder, 1)) {
        PyObject *args[] = {raw, handles, used};
        return PyObject_Vectorcall(PyTuple_GET_ITEM(decoder, 0), args, 3, NULL);
    }
    Py_ssize_t offset = ((PyMemberDescrObject *)PyTuple_GET_ITEM(decoder, 2))->d_member->offset;
    return PyList_Append(used, item) ? NULL : Py_NewRef(SLOT(item, offset));
}

PyObject *decode_arguments(PyObject *Py_UNUSED(module), PyObject *const *args,
                           Py_ssize_t Py_UNUSED(count))
{
    PyObject *decoders = args[0], *arguments = args[1], *handles = args[2], *used = args[3];
    PyObject *decoded = PyTuple_New(PyTuple_GET_SIZE(decoders));
    for (Py_ssize_t i = 0; decoded && i < PyTuple_GET_SIZE(decoders); ++i) {
        PyObject *raw = PyTuple_GetItem(arguments, i);
        PyObject *value = raw ? decode_one(PyTuple_GET_ITEM(decoders, i), raw, handles, used) : NULL;
        if (value) {
            PyTuple_SET_ITEM(decoded, i, value);
        } else {
            Py_CLEAR(decoded);
        }
    }
    return decoded;
}
