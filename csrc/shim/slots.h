/* Reads and writes the __slots__ of Python objects in place, at a tenth of an attribute's cost. */
#ifndef ACLNN_EMU_SLOTS_H
#define ACLNN_EMU_SLOTS_H

#include <Python.h>
#include <structmember.h>

#define SLOT(object, offset) (*(PyObject **)((char *)(object) + (offset)))
#define SET_SLOT(object, offset, value) Py_XSETREF(SLOT(object, offset), Py_NewRef(value))

/* Zero, with an exception set, if the type has no such slot. */
static inline Py_ssize_t slot_offset(PyObject *type, const char *name)
{
    PyObject *member = PyObject_GetAttrString(type, name);
    Py_ssize_t offset = 0;
    if (member && Py_IS_TYPE(member, &PyMemberDescr_Type)) {
        offset = ((PyMemberDescrObject *)member)->d_member->offset;
    } else if (member) {
        PyErr_Format(PyExc_TypeError, "%s is no slot of %R", name, type);
    }
    Py_XDECREF(member);
    return offset;
}

/* Without calling __init__. */
static inline PyObject *new_instance(PyObject *type)
{
    return PyType_GenericAlloc((PyTypeObject *)type, 0);
}

/* A new `type`, with what the source has in the slots that `owner` declares. */
static inline PyObject *copy_slots(PyObject *type, PyObject *source, PyObject *owner)
{
    PyObject *copy = new_instance(type);
    for (PyMemberDef *slot = ((PyTypeObject *)owner)->tp_members; copy && slot->name; ++slot) {
        SLOT(copy, slot->offset) = Py_XNewRef(SLOT(source, slot->offset));
    }
    return copy;
}

/* Takes over the reference, which is null after an error. */
static inline int give_slot(PyObject *object, Py_ssize_t offset, PyObject *value)
{
    Py_XSETREF(SLOT(object, offset), value);
    return value != NULL;
}

#endif
