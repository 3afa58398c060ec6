"""What the `ge::` classes call. Graph mode itself is imported only when a program uses it."""

import functools
import itertools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from aclnn_emu._base import shim
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import GRAPH
from aclnn_emu._capi.arguments import put
from aclnn_emu._capi.errors import aclGetRecentErrMsg
from aclnn_emu._capi.registry import api
from aclnn_emu._nn.layout import ND
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._runtime.blocks import address_of
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine

if TYPE_CHECKING:
    from aclnn_emu._graph.folding import Folding
    from aclnn_emu._graph.records import Graph
    from aclnn_emu._graph.values import Value

_DEVICE_OPTION = "ge.exec.deviceId"


class _Session:
    def __init__(self, options: dict[str, str]) -> None:
        self.options = options
        self.graphs: dict[int, tuple[Graph, Folding]] = {}
        self.results: dict[int, object] = {}  # by thread, until the program has copied them


class _Engine:
    def __init__(self, machine: Machine) -> None:
        self.is_initialized = False
        self.options: dict[str, str] = {}
        self.sessions: dict[int, _Session] = {}
        self.numbers = itertools.count(1)


def _with_one_status(handler: Callable[..., None]) -> Callable[..., None]:
    """Graph mode has one status for all failures."""

    @functools.wraps(handler)
    def failing_alike(call: Call, *arguments: int) -> None:
        try:
            handler(call, *arguments)
        except Failure as failure:
            raise failure.with_status(Status.GRAPH_FAILED) from None

    return failing_alike


def _sent(address: int, size: int) -> Any:
    return json.loads(os.fsdecode(shim.read(address, size)), strict=False)


def _options(call: Call, address: int, size: int) -> dict[str, str]:
    options = dict(_sent(address, size))
    device, count = options.get(_DEVICE_OPTION, "0"), len(call.machine.devices)
    if device.strip() not in map(str, range(count)):
        raise invalid(f'{_DEVICE_OPTION} is "{device}"; allowed: 0 to {count - 1}')
    return options


def _session(call: Call, number: int) -> _Session:
    if number not in (sessions := call.machine.part(_Engine).sessions):
        raise invalid("the session is not open: make it after GEInitialize and before GEFinalize")
    return sessions[number]


def _graph(session: _Session, identity: int) -> "tuple[Graph, Folding]":
    if identity not in session.graphs:
        raise invalid(f"the session has no graph {identity}; AddGraph gives it one")
    return session.graphs[identity]


def _listed(values: "list[Value]") -> list[int]:
    words = [len(values)]
    for array, dtype in values:
        words += [dtype, ND, address_of(array), array.nbytes, array.ndim, *array.shape]
    return words


@api(GRAPH)
@_with_one_status
def GEInitialize(call: Call, options: int, size: int) -> None:
    engine = call.machine.part(_Engine)
    engine.options, engine.is_initialized = _options(call, options, size), True


@api(GRAPH, releases=True)
@_with_one_status
def GEFinalize(call: Call) -> None:
    engine = call.machine.part(_Engine)
    engine.is_initialized = False
    engine.sessions.clear()


api(GRAPH, on_failure=0, is_query=True).define("GEGetErrorMsgV2", aclGetRecentErrMsg)


@api(GRAPH)
@_with_one_status
def CreateSession(call: Call, options: int, size: int, result: int) -> None:
    engine = call.machine.part(_Engine)
    if not engine.is_initialized:
        raise invalid("GEInitialize has not been called")
    session = _Session(engine.options | _options(call, options, size))
    number = next(engine.numbers)
    engine.sessions[number] = session
    put(call, "session", result, "Q", number)


@api(GRAPH, releases=True)
@_with_one_status
def DestroySession(call: Call, session: int) -> None:
    call.machine.part(_Engine).sessions.pop(session, None)


@api(GRAPH)
@_with_one_status
def AddGraph(call: Call, number: int, identity: int, address: int, size: int) -> None:
    from aclnn_emu._graph.folding import Folding
    from aclnn_emu._graph.records import graph_of

    session, fields = _session(call, number), _sent(address, size)
    graph, options = graph_of(fields), session.options | dict(fields.get("options", ()))
    if identity in session.graphs:
        raise invalid(f"the session already has a graph {identity}")
    if not graph.inputs or graph.outputs_came_first:
        raise invalid(f'graph "{graph.name}" needs SetInputs, with a node, before SetOutputs')
    session.graphs[identity] = graph, Folding(options)


@api(GRAPH)
@_with_one_status
def RemoveGraph(call: Call, number: int, identity: int) -> None:
    session = _session(call, number)
    _graph(session, identity)
    del session.graphs[identity]


@api(GRAPH)
@_with_one_status
def RunGraph(call: Call, number: int, identity: int, feeds: int, size: int, results: int) -> None:
    from aclnn_emu._graph.execution import run_graph
    from aclnn_emu._graph.records import host_tensor

    session = _session(call, number)
    tensors = [host_tensor(each) for each in _sent(feeds, size)]
    graph, folding = _graph(session, identity)
    was_due, values = folding.is_due, run_graph(call, graph, tensors, folding)
    gone, constants = folding.changes(graph) if was_due else ([], [])
    listing = np.array([*_listed(values), len(gone), *gone, *_listed(constants)], np.int64)
    session.results[call.thread.number] = (listing, values)
    put(call, "results", results, "Q", address_of(listing))


@api(GRAPH)
@_with_one_status
def aclgrphDumpGraph(call: Call, address: int, size: int, file: int, length: int) -> None:
    from aclnn_emu._graph.dump import described
    from aclnn_emu._graph.records import graph_of

    try:
        name = shim.read_string(file)
    except shim.BadAddress:
        raise invalid(f"file is {file:#x}, where no text can be read") from None
    if (actual := len(os.fsencode(name))) != length:
        raise invalid(f"len is {length}, but the file's name has {actual} bytes")
    try:
        Path(f"{name}.txt").write_text(
            described(graph_of(_sent(address, size))), "utf-8", "replace"
        )
    except OSError as error:
        raise invalid(f"cannot write {name}.txt: {error.strerror}") from None
