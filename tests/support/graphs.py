"""Runs one IR operator through the C functions that the `ge::` classes call."""

import ctypes
import json
import struct

import numpy as np
from ml_dtypes import float8_e8m0fnu

from aclnn_emu._base.dtypes import DType
from aclnn_emu._graph.forms import FORMS
from aclnn_emu._nn.conversion import numpy_type
from support.library import BY_NUMPY_NAME, ND


class GraphError(Exception):
    pass


def _call(acl, name, *arguments):
    words = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    if getattr(acl, "aclnn_emu_private_" + name)(*words):
        raise GraphError(acl.aclGetRecentErrMsg().decode())


def _sent(record):
    text = json.dumps(record).encode()
    return text, len(text)


def _tensor(array):
    description = [BY_NUMPY_NAME[array.dtype.name], ND, array.shape]
    return {"desc": description, "address": array.ctypes.data, "size": array.nbytes}


def _attribute(value):
    if isinstance(value, np.ndarray):
        return _tensor(value)
    if isinstance(value, list):
        return list(map(_attribute, value))
    is_float = isinstance(value, float)
    return {"float": struct.unpack("I", struct.pack("f", value))[0]} if is_float else value


def _results(words):
    arrays, at = [], 1
    for _ in range(words[0]):
        dtype, _, address, size, rank = words[at : at + 5]
        kind = float8_e8m0fnu if dtype == DType.FLOAT8_E8M0 else numpy_type(DType(dtype))
        data = np.frombuffer(ctypes.string_at(address, size), kind)
        arrays.append(data.reshape(words[at + 5 : at + 5 + rank]))
        at += 5 + rank
    return arrays


def run_node(acl, operator_type, *inputs, outputs=1, layout=ND, also=(), **attributes):
    """A dynamic input is a list, and `outputs` is the size of a dynamic output.

    `layout` is the first feed's format. The feeds with the numbers `also` are outputs too.
    """
    form, feeds, ports = FORMS[operator_type], [], []
    for word, given in zip(form.inputs, inputs, strict=False):
        members = given if isinstance(given, list) else [given] * (given is not None)
        slots = [[len(feeds) + at, -1, None] for at in range(len(members))]
        ports.append([word.rstrip("?*"), 2 * word.endswith("*"), slots])
        feeds += [np.array(each, order="C") for each in members]
    loose, last = [None, 0, None], len(feeds)
    results = [
        [word.rstrip("*"), 2, [loose] * outputs] if word.endswith("*") else [word, 0, [loose]]
        for word in form.outputs
    ]
    nodes = [[at, f"in{at}", "Data", [], [["y", 0, [loose]]], [], [], ""] for at in range(last)]
    if layout != ND:
        nodes[0][4] = [["y", 0, [[None, 0, [_tensor(feeds[0])["desc"][0], layout, [-2]]]]]]
    values = [[name, _attribute(value)] for name, value in attributes.items()]
    nodes.append([last, "subject", operator_type, ports, results, values, [], ""])
    graph = {"name": "g", "nodes": nodes, "inputs": list(range(last + 1)), "targets": []}
    graph |= {"outputs": [[each, None] for each in (last, *also)], "outputs_came_first": 0}
    session, words = ctypes.c_uint64(), ctypes.POINTER(ctypes.c_int64)()
    _call(acl, "GEInitialize", *_sent([]))
    _call(acl, "CreateSession", *_sent([]), ctypes.byref(session))
    _call(acl, "AddGraph", session, 0, *_sent(graph))
    _call(acl, "RunGraph", session, 0, *_sent(list(map(_tensor, feeds))), ctypes.byref(words))
    return _results(words)
