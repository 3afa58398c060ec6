/* The functions that Python calls; aclnn_emu/_base/shim.pyi describes them. */
#include "shim.h"

static PyObject *view(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long address;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "Kn", &address, &size)) {
        return NULL;
    }
    return PyMemoryView_FromMemory((char *)address, size, PyBUF_WRITE);
}

static PyMethodDef methods[] = {
    {"read", FAST(read_bytes)},
    {"read_string", FAST(read_string)},
    {"write", FAST(write_bytes)},
    {"write_words", FAST(write_words)},
    {"copy_rows", FAST(copy_rows)},
    {"fill_words", FAST(fill_words)},
    {"describe_handles", describe_handles, METH_VARARGS, NULL},
    {"describe_layouts", describe_layouts, METH_VARARGS, NULL},
    {"row_major_layout", row_major_layout, METH_O, NULL},
    {"without_lengths", FAST(without_lengths)},
    {"copy_as", FAST(copy_as)},
    {"describe_bindings", describe_bindings, METH_VARARGS, NULL},
    {"bind_operands", FAST(bind_operands)},
    {"may_overlap", may_overlap, METH_O, NULL},
    {"tensor_creator", tensor_creator, METH_VARARGS, NULL},
    {"destroyer", destroyer, METH_VARARGS, NULL},
    {"decode", FAST(decode_arguments)},
    {"with_python_frames", FAST(with_python_frames)},
    {"view", view, METH_VARARGS, NULL},
    {"map_pages", map_pages, METH_VARARGS, NULL},
    {"map_private_page", map_private_page, METH_VARARGS, NULL},
    {"unmap_pages", unmap_pages, METH_VARARGS, NULL},
    {"prefer_huge_pages", prefer_huge_pages, METH_VARARGS, NULL},
    {"protect_pages", protect_pages, METH_VARARGS, NULL},
    {"hook_system_calls", hook_system_calls, METH_NOARGS, NULL},
    {"share_page", share_page, METH_O, NULL},
    {"unshare_page", unshare_page, METH_O, NULL},
    {"new_array", new_array, METH_O, NULL},
    {"invoke", invoke, METH_VARARGS, NULL},
    {"start_thread", start_thread, METH_O, NULL},
    {"claim_faults", claim_faults, METH_NOARGS, NULL},
    {"next_fault", next_fault, METH_NOARGS, NULL},
    {"answer_fault", answer_fault, METH_O, NULL},
    {"count_calls", count_calls, METH_NOARGS, NULL},
    {"thread_serial", thread_serial, METH_NOARGS, NULL},
    {"give_way", give_way, METH_O, NULL},
    {"after_nap", after_nap, METH_O, NULL},
    {"pause_collector", set_collector_pause, METH_O, NULL},
    {"thread_role", thread_role, METH_O, NULL},
    {"catches_signals", catches_signals, METH_NOARGS, NULL},
    {"hold_signals", hold_signals, METH_NOARGS, NULL},
    {"release_signals", release_signals, METH_NOARGS, NULL},
    {"fork_begins", fork_begins, METH_NOARGS, NULL},
    {"fork_ends", fork_ends, METH_O, NULL},
    {"is_inherited", is_inherited, METH_NOARGS, NULL},
    {"set_verdict", set_verdict, METH_VARARGS, NULL},
    {"end_with_interpreter", end_with_interpreter, METH_NOARGS, NULL},
    {"locate", locate, METH_O, NULL},
    {"note_finding", note_finding, METH_O, NULL},
    {"close", close_emulator, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "aclnn_emu._base.shim", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit_shim(void)
{
    PyObject *module = PyModule_Create(&definition);
    bad_address_error = PyErr_NewException("aclnn_emu._base.shim.BadAddress", NULL, NULL);
    if (!module || PyModule_AddObjectRef(module, "BadAddress", bad_address_error) < 0 ||
        PyModule_AddType(module, &handles_type) < 0 ||
        PyModule_AddIntConstant(module, "IDENTITY", (long)&process) < 0) {
        Py_CLEAR(module);
    }
    return module;
}
