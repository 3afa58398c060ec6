"""Both phases of every operator, and the switches of their library."""

import importlib
from typing import Any

from aclnn_emu._base import pytorch, shim
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACLNN, FIRST_PHASE, SECOND_PHASE
from aclnn_emu._capi.arguments import put, require, require_value
from aclnn_emu._capi.process import process
from aclnn_emu._capi.registry import Function, api
from aclnn_emu._nn.executor import launch, prepare, run_at_once
from aclnn_emu._nn.operators import OPERATORS, Operator, operator_name_of
from aclnn_emu._runtime.calls import Call


def _find(name: str, module: str) -> Operator:
    """`module`, or the user's file, is where it was when the toolkit root was laid out."""
    if module.startswith("/"):
        from aclnn_emu._ops.user import user_operators

        return user_operators([module])[name]
    try:
        importlib.import_module(module or "aclnn_emu._ops")
        return OPERATORS[name]
    except (ModuleNotFoundError, KeyError):
        from aclnn_emu._ops import all_operators

        return all_operators()[name]


def _inherit_python_frames(call: Call, handle: int) -> None:
    """A framework may leave phase 2 to a thread of its own, where no line of the program shows."""
    if call.stack and isinstance(call.stack[-1], int):
        executor = call.machine.handles.live.get(handle)
        stack = executor.created_by.stack if executor else ()
        call.stack += tuple(entry for entry in stack if not isinstance(entry, int))


def phase_of(name: str, module: str) -> Function:
    operator = _find(operator_name_of(name), module)

    def first_phase(call: Call, *arguments: Any) -> None:
        size_pointer, executor_pointer = arguments[-2:]
        if not (size_pointer and executor_pointer):
            require(Status.PARAM_NULLPTR, workspaceSize=size_pointer, executor=executor_pointer)
        try:
            executor = prepare(call, operator, arguments[:-2])
        except Failure as failure:
            if failure.status is Status.PARAM_NULLPTR:
                failure.status = operator.options.get("if_null", failure.status)
            raise
        # torch_npu's own allocation needs no exercise, and it would be a third of all calls.
        if process.is_hosted and executor.plan.can_spare_workspace and pytorch.is_caller(call):
            executor.workspace = 0
        if shim.write_words(size_pointer, executor.workspace, executor_pointer, executor.handle):
            return
        try:
            put(call, "workspaceSize", size_pointer, "Q", executor.workspace)
            put(call, "executor", executor_pointer, "Q", executor.handle)
        except Failure:
            call.machine.handles.remove(executor, call)
            raise

    def second_phase(call: Call, workspace: int, size: int, executor: int, stream: int) -> None:
        if process.is_hosted:
            _inherit_python_frames(call, executor)
        launch(call, operator, workspace, size, executor, stream)

    def only_phase(call: Call, *arguments: Any) -> None:
        run_at_once(call, prepare(call, operator, arguments[:-2]))

    if operator.options.get("in_first_phase"):
        is_second = name == operator.name
        return Function((lambda *_: None) if is_second else only_phase, SECOND_PHASE)
    if name == operator.name:
        return Function(second_phase, SECOND_PHASE)
    return Function(first_phase, FIRST_PHASE)


@api(ACLNN)
def aclnnInit(call: Call, configuration: int) -> None:
    """The operators need no loading, and the one setting concerns device kernels."""
    call.machine.has_aclnn_init = True  # it may stand in for aclInit


@api(ACLNN, releases=True)
def aclnnFinalize(call: Call) -> None:
    """There are no caches that a program could notice."""


@api(ACLNN)
def aclnnSetPytorchRandom(call: Call, mode: int) -> None:
    require_value("pytorchRandom", mode, (0, 1), Status.PARAM_INVALID)
    call.machine.pytorch_random = bool(mode)


@api(ACLNN, on_failure=0, is_query=True)
def aclnnGetPytorchRandom(call: Call) -> int:
    return int(call.machine.pytorch_random)
