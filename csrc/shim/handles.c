/* The bookkeeping of aclnn_emu._base.handles.HandleTable, which explains it. */
#include "shim.h"

enum { REMEMBERED = 4096, HANDLE_STEP = 64 };
/* Shared by all machines, so that a handle from an earlier one is invalid in the next. */
static unsigned long long next_handle = 0x0ACE00000000;

/* What a message needs of a dead object. */
enum { TYPE, MAKER, MADE_AT, ROLE, ENDER, ENDED_AT, NOTE, SUMMARY_FIELDS };
struct summary {
    unsigned long long handle, number;
    PyObject *fields[SUMMARY_FIELDS];
};

struct table {
    PyObject_HEAD
    PyObject *live, *numbers, *made, *destroyed, *dead;
    struct summary *summaries; /* a ring */
    size_t summarised;
};

static struct {
    Py_ssize_t handle, number, created_by, destroyed_by, api, stack;
} at;
static PyObject *handled_type, *origin_type, *party_type;
static PyObject *kind_name, *short_lived_name, *usual_role, *no_note;

PyObject *describe_handles(PyObject *Py_UNUSED(module), PyObject *args)
{
    if (!PyArg_ParseTuple(args, "OOO", &handled_type, &origin_type, &party_type)) {
        return NULL;
    }
    Py_INCREF(args); /* keeps the types */
#define FIND(type, name) (at.name = slot_offset(type, #name)) &&
    int is_found = FIND(handled_type, handle) FIND(handled_type, number)
        FIND(handled_type, created_by) FIND(handled_type, destroyed_by) FIND(origin_type, api)
        FIND(origin_type, stack)(kind_name = PyUnicode_InternFromString("kind")) &&
        (short_lived_name = PyUnicode_InternFromString("is_short_lived")) &&
        (usual_role = PyUnicode_InternFromString("destroyed")) &&
        (no_note = PyUnicode_FromString(""));
    return is_found ? Py_NewRef(Py_None) : NULL;
}

PyObject *live_object(PyObject *table, PyObject *handle)
{
    return PyDict_GetItemWithError(((struct table *)table)->live, handle);
}

static PyObject *next_number(struct table *table, PyObject *item)
{
    PyObject *kind = PyObject_GetAttr(item, kind_name);
    if (!kind) {
        return NULL;
    }
    PyObject *last = PyDict_GetItemWithError(table->numbers, kind);
    PyObject *number = PyLong_FromLongLong(last ? PyLong_AsLongLong(last) + 1 : 1);
    if (number && PyDict_SetItem(table->numbers, kind, number)) {
        Py_CLEAR(number);
    }
    Py_DECREF(kind);
    return number;
}

PyObject *add_handle(PyObject *self, PyObject *item, PyObject *origin)
{
    struct table *table = (struct table *)self;
    PyObject *number = next_number(table, item);
    PyObject *handle = number ? PyLong_FromUnsignedLongLong(next_handle) : NULL;
    if (handle) {
        next_handle += HANDLE_STEP;
        SET_SLOT(item, at.handle, handle);
        SET_SLOT(item, at.number, number);
        SET_SLOT(item, at.created_by, origin);
        SET_SLOT(item, at.destroyed_by, Py_None);
        if (PyDict_SetItem(table->live, handle, item) || !announce(table->made, &item, 1)) {
            Py_CLEAR(handle);
        }
    }
    Py_XDECREF(number);
    return handle;
}

static void summarise(struct table *table, PyObject *item, PyObject *const *ending)
{
    PyObject *maker = SLOT(item, at.created_by), *ender = ending[1];
    PyObject *fields[SUMMARY_FIELDS] = {
        [TYPE] = (PyObject *)Py_TYPE(item), [ROLE] = ending[0], [NOTE] = ending[2],
        [MAKER] = SLOT(maker, at.api), [MADE_AT] = SLOT(maker, at.stack),
        [ENDER] = SLOT(ender, at.api), [ENDED_AT] = SLOT(ender, at.stack)};
    struct summary *summary = &table->summaries[table->summarised++ % REMEMBERED];
    summary->handle = PyLong_AsUnsignedLongLongMask(SLOT(item, at.handle));
    summary->number = PyLong_AsUnsignedLongLongMask(SLOT(item, at.number));
    for (int field = 0; field < SUMMARY_FIELDS; ++field) {
        Py_XSETREF(summary->fields[field], Py_NewRef(fields[field]));
    }
}

static int keep_whole(struct table *table, PyObject *item)
{
    PyObject *nothing = PyObject_CallMethod(table->dead, "append", "O", item);
    Py_XDECREF(nothing);
    return nothing && announce(table->destroyed, &item, 1);
}

int remove_handle(PyObject *self, PyObject *item, PyObject *origin, PyObject *role, PyObject *note)
{
    struct table *table = (struct table *)self;
    PyObject *ending[] = {role ? role : usual_role, origin, note ? note : no_note};
    PyObject *party = PyType_GenericAlloc((PyTypeObject *)party_type, 3);
    if (!party) {
        return 0;
    }
    for (int field = 0; field < 3; ++field) {
        PyTuple_SET_ITEM(party, field, Py_NewRef(ending[field]));
    }
    Py_XSETREF(SLOT(item, at.destroyed_by), party);
    Py_INCREF(item);
    PyObject *is_short_lived = PyObject_GetAttr(item, short_lived_name);
    int is_done = is_short_lived && !PyDict_DelItem(table->live, SLOT(item, at.handle));
    if (is_done && is_short_lived == Py_True && !PyList_GET_SIZE(table->destroyed)) {
        summarise(table, item, ending);
    } else if (is_done) {
        is_done = keep_whole(table, item); /* a trace needs the calls themselves */
    }
    Py_XDECREF(is_short_lived);
    Py_DECREF(item);
    return is_done;
}

static int fit(PyObject *const *args, Py_ssize_t count, Py_ssize_t most)
{
    int is_fit = 2 <= count && count <= most &&
                 PyObject_TypeCheck(args[0], (PyTypeObject *)handled_type) &&
                 PyObject_TypeCheck(args[1], (PyTypeObject *)origin_type);
    if (!is_fit) {
        PyErr_SetString(PyExc_TypeError, "expected a Handled and an Origin");
    }
    return is_fit;
}

static PyObject *add(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    PyObject *handle = fit(args, count, 2) ? add_handle(self, args[0], args[1]) : NULL;
    Py_XDECREF(handle);
    return handle ? Py_NewRef(args[0]) : NULL;
}

static PyObject *discard(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    PyObject *role = count > 2 ? args[2] : NULL, *note = count > 3 ? args[3] : NULL;
    int is_done = fit(args, count, 4) && remove_handle(self, args[0], args[1], role, note);
    return is_done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *summary_of(PyObject *self, PyObject *handle)
{
    struct table *table = (struct table *)self;
    unsigned long long wanted = PyLong_AsUnsignedLongLongMask(handle);
    for (size_t place = 0; place < REMEMBERED && place < table->summarised; ++place) {
        const struct summary *summary = &table->summaries[place];
        if (summary->handle == wanted) {
            PyObject *const *f = summary->fields;
            return Py_BuildValue("KOOOOOOO", summary->number, f[TYPE], f[MAKER], f[MADE_AT],
                                 f[ROLE], f[ENDER], f[ENDED_AT], f[NOTE]);
        }
    }
    Py_RETURN_NONE;
}

static int initialise(PyObject *self, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    struct table *table = (struct table *)self;
    PyObject *made, *destroyed, *dead;
    if (!PyArg_ParseTuple(args, "O!O!O", &PyList_Type, &made, &PyList_Type, &destroyed, &dead)) {
        return -1;
    }
    table->made = Py_NewRef(made);
    table->destroyed = Py_NewRef(destroyed);
    table->dead = Py_NewRef(dead);
    table->live = PyDict_New();
    table->numbers = PyDict_New();
    if (!(table->summaries = PyMem_Calloc(REMEMBERED, sizeof *table->summaries))) {
        PyErr_NoMemory();
    }
    return PyErr_Occurred() ? -1 : 0;
}

/* Every cycle through a table also leads through a dict, a list or a deque, which can break it. */
static int traverse(PyObject *self, visitproc visit, void *arg)
{
    struct table *table = (struct table *)self;
    Py_VISIT(table->live);
    Py_VISIT(table->made);
    Py_VISIT(table->destroyed);
    Py_VISIT(table->dead);
    return 0;
}

static void deallocate(PyObject *self)
{
    struct table *table = (struct table *)self;
    PyObject_GC_UnTrack(self);
    for (size_t place = 0; place < REMEMBERED && place < table->summarised; ++place) {
        for (int field = 0; field < SUMMARY_FIELDS; ++field) {
            Py_DECREF(table->summaries[place].fields[field]);
        }
    }
    PyMem_Free(table->summaries);
    Py_XDECREF(table->live);
    Py_XDECREF(table->numbers);
    Py_XDECREF(table->made);
    Py_XDECREF(table->destroyed);
    Py_XDECREF(table->dead);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject handles_type = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "aclnn_emu._base.shim.Handles",
    .tp_basicsize = sizeof(struct table),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = initialise,
    .tp_traverse = traverse,
    .tp_dealloc = deallocate,
    .tp_methods = (PyMethodDef[]){{"add", FAST(add)},
                                  {"remove", FAST(discard)},
                                  {"summary_of", summary_of, METH_O, NULL},
                                  {NULL, NULL, 0, NULL}},
    .tp_members = (PyMemberDef[]){{"live", T_OBJECT_EX, offsetof(struct table, live), READONLY, NULL},
                                  {NULL, 0, 0, 0, NULL}},
};
