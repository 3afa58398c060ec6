"""The two phases: the first makes an executor from descriptors, the second a task from that."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from aclnn_emu._base import pytorch, rules, shim
from aclnn_emu._base.arrays import Array
from aclnn_emu._base.findings import Failure, Finding, Party
from aclnn_emu._base.footprint import dense
from aclnn_emu._base.handles import Handled, dead_handle
from aclnn_emu._base.rules import Rule
from aclnn_emu._base.status import Status
from aclnn_emu._nn.binding import Bindings
from aclnn_emu._nn.descriptors import Descriptor, DescriptorList, Tensor
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.layout import Layout, row_major
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._nn.plans import Modes, Plan
from aclnn_emu._nn.revisions import known_plans, plan_for
from aclnn_emu._nn.staging import is_staged
from aclnn_emu._runtime.blocks import READ, Access
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.capture import require_not_capturing
from aclnn_emu._runtime.streams import Stream
from aclnn_emu._runtime.tasks import FailedTask

DETERMINISTIC = 0  # ACL_OPT_DETERMINISTIC


_modes = functools.cache(Modes)


class Executor(Handled):
    """What phase 1 hands to phase 2: a plan, and the descriptors from which it was made.

    The plan has their layouts as they were then; phase 2 reads their addresses from `bound`, which
    has them or copies of them. The tensors among them are in the order of the plan's operands.
    """

    __slots__ = (
        *("operator", "plan", "workspace"),
        *("descriptors", "bound", "arguments", "is_repeatable"),
    )
    kind = "executor"
    c_type = "aclOpExecutor"
    is_short_lived = True
    if_null = Status.PARAM_NULLPTR
    if_invalid = Status.PARAM_INVALID

    def __init__(
        self,
        operator: Operator,
        plan: Plan,
        workspace: int,
        descriptors: list[Descriptor],
        arguments: Sequence[Any],
    ) -> None:
        self.operator = operator
        self.plan = plan
        self.workspace = workspace
        self.descriptors = self.bound = descriptors
        self.arguments = arguments  # of phase 1, as C passed them
        self.is_repeatable = False

    def tensors(self) -> list[Tensor]:
        return [each for each in self.bound if isinstance(each, Tensor)]

    def rule_when_dead(self) -> Rule:
        was_consumed = self.destroyed_by and self.destroyed_by.role == "consumed"
        return rules.EXECUTOR_REUSED if was_consumed else rules.HANDLE_INVALID


def prepare(call: Call, operator: Operator, arguments: tuple[Any, ...]) -> Executor:
    """Phase 1. It reads descriptors only, and needs no device."""
    machine, settings = call.machine, call.machine.settings
    family, handles, context = machine.product.family, machine.handles, call.thread.context
    if operator.exclusive and family not in operator.products:
        raise invalid(f"it exists only on {', '.join(operator.products)}, not on {family}")
    descriptors: list[Descriptor] = []
    decoded = shim.decode(operator.decoders, arguments, handles, descriptors)
    modes = _modes(
        family,
        settings.names_product,
        machine.pytorch_random,
        machine.options.get(DETERMINISTIC, 0) > 0,
        context is not None and context.options.get(DETERMINISTIC, 0) > 0,
        machine.product.soc,
    )
    plan = known_plans.get((operator, modes, decoded)) or plan_for(operator, modes, decoded)
    if plan.redescribed or plan.rewritten:
        from aclnn_emu._nn.rewriting import rewrite  # most runs never ask

        rewrite(call, plan, descriptors)
    for rule, message in plan.warnings:
        machine.report(Finding(rule, f"{operator.name}: {message}", [Party("called", call)]))
    workspace = plan.workspace if settings.workspace == "needed" else 0
    return handles.add(Executor(operator, plan, workspace, descriptors, arguments), call)


def launch(
    call: Call, operator: Operator, workspace: int, size: int, handle: int, stream_handle: int
) -> None:
    """Phase 2. Given enough workspace, it consumes an executor that is not repeatable."""
    handles = call.machine.handles
    executor = handles.get(handle, Executor, "executor")
    if executor.operator.launched_by != operator.name:
        message = f"{call.api}: {executor} was made for {executor.operator.name}"
        detail = "that operator runs, as it usually does on hardware"
        history = [Party("called", call), *executor.history()]
        call.machine.report(Finding(rules.EXECUTOR_MISMATCH, message, history, detail))
    is_null = size > 0 and not workspace
    if is_null or size < executor.workspace:
        raise _refuse_workspace(call, executor, size, is_null)
    if not executor.is_repeatable:
        handles.remove(executor, call, "consumed")
    for descriptor in executor.descriptors:
        if descriptor.destroyed_by:
            _report_destroyed(call, executor)
            break
    try:
        stream = call.stream(stream_handle)
    except Failure as failure:
        raise failure.with_status(Status.RUNTIME_ERROR) from None
    if executor.plan.refusal:
        raise Failure(Status.INNER, executor.plan.refusal, history=executor.history()[-1:])
    if executor.plan.run is not None:
        _enqueue(call, stream, executor, workspace)


def run_at_once(call: Call, executor: Executor) -> None:
    """For an operator whose phase 1 works, by blocking copies. It leaves no executor."""
    executor.workspace = 0
    try:
        launch(call, executor.operator, 0, 0, executor.handle, 0)
        call.stream(0).synchronize(call)
    except Failure as failure:
        raise failure.with_status(Status.RUNTIME_ERROR) from None


def _report_destroyed(call: Call, executor: Executor) -> None:
    """The executor holds all that a launch needs, as freed memory usually does on a card."""
    parameters, passed = executor.operator.parameters, executor.arguments
    for parameter, handle in zip(parameters, passed, strict=True):
        own = [each for each in executor.descriptors if each.handle == handle]
        members = own[0].values if own and isinstance(own[0], DescriptorList) else ()
        own += [each for each in executor.descriptors if each.handle in members]
        if dead := next((each for each in own if each.destroyed_by), None):
            name = parameter.name + ("" if dead is own[0] else f"[{members.index(dead.handle)}]")
            failure = dead_handle(dead, name, Status.PARAM_INVALID)
            history = [Party("called", call), *failure.history]
            message = f"{call.api}: {failure.message} between the two phases"
            fix = "destroy an operator's descriptors only after its phase 2 has returned"
            call.machine.report(Finding(rules.HANDLE_INVALID, message, history, fix=fix))
            return


def _refuse_workspace(call: Call, executor: Executor, size: int, is_null: bool) -> Failure:
    """A generated operator keeps its executor (opbase, individual_op_api.cpp)."""
    from aclnn_emu._nn.generated import GENERATED  # most runs never ask

    if (is_null or not executor.is_repeatable) and executor.operator.name not in GENERATED:
        call.machine.handles.remove(executor, call, "consumed")
    given = f"workspace is null with size {size}" if is_null else f"workspaceSize is {size}"
    message = f"{given}, but phase 1 asked for {executor.workspace} bytes"
    status = Status.PARAM_NULLPTR if is_null else Status.PARAM_INVALID
    return Failure(status, message, rules.WORKSPACE_TOO_SMALL, executor.history()[-1:])


def _scratch(call: Call, executor: Executor, address: int) -> Access:
    size, block = executor.workspace, call.machine.memory.find(address)
    if block and not block.freed_by and address + size > block.address + block.size:
        room = max(0, block.address + block.size - address)
        message = f"workspace has {room} bytes in {block}, but phase 1 asked for {size}"
        history = [*executor.history()[-1:], *block.history()]
        raise Failure(Status.PARAM_INVALID, message, rules.WORKSPACE_TOO_SMALL, history)
    try:
        return call.machine.part(Bindings).bind_workspace(call, size, address)
    except Failure as failure:
        raise failure.with_status(Status.PARAM_INVALID) from None


def _enqueue(call: Call, stream: Stream, executor: Executor, workspace: int) -> None:
    operator, plan, bindings = executor.operator, executor.plan, call.machine.part(Bindings)
    arrays: list[Array] = []
    accesses: list[Access] = []
    scratch = None
    if size := executor.workspace:
        scratch = bindings.workspaces.get((size, workspace)) or _scratch(call, executor, workspace)
    try:
        shim.bind_operands(bindings.tools, call, executor.bound, plan.operands, accesses, arrays)
    except Failure as failure:
        _fail_later(call, stream, executor, failure, executor.tensors()[len(arrays)])
        return
    if scratch:
        accesses.append(scratch)
    aliased = []
    if shim.may_overlap(accesses):
        for first, second in _unsafe_pairs(operator, plan, accesses):
            aliased += [first.name] if first.mode == READ else []
            if is_staged(operator, call.machine.product.chip, plan, first, second):
                continue
            for observer in call.machine.observers.overlapping:
                observer(call, first, second)
    kind = _saturating_launch() if call.machine.saturates else Launch
    task = kind(call, plan, arrays, accesses, aliased)
    if operator.resizes:
        _run_and_resize(call, stream, executor, task)
    elif operator.queues:
        operator.queues(call, stream, operator, task)
    else:
        try:
            stream.enqueue(task)
        except Failure as failure:  # a capture or a model has refused it
            raise failure.with_status(Status.RUNTIME_ERROR) from None


@functools.cache
def _saturating_launch() -> type[Launch]:
    from aclnn_emu._nn.finite import SaturatingLaunch  # the newer products start without it

    return SaturatingLaunch


def _run_and_resize(call: Call, stream: Stream, executor: Executor, task: Launch) -> None:
    try:
        require_not_capturing(stream)
        stream.enqueue(task)
        stream.synchronize(call)
    except Failure as failure:
        raise failure.with_status(Status.RUNTIME_ERROR) from None
    for tensor, operand in zip(executor.tensors(), executor.plan.operands, strict=True):
        if (shape := task.shapes.get(operand.name)) is not None:
            old = operand.layout
            tensor.layout = Layout(
                shape, row_major(shape), old.offset, old.dtype, old.format, shape
            )


def _unsafe_pairs(
    operator: Operator, plan: Plan, accesses: list[Access]
) -> Iterator[tuple[Access, Access]]:
    """Operands whose extents meet, the second one written, unless in a harmless way."""
    if len({each.block for each in accesses}) == len(accesses):
        return
    for position, written in enumerate(accesses):
        if written.mode == READ:
            continue
        block, start, end = written.block, written.start, written.end
        for other_position, other in enumerate(accesses):
            if other is written or other.block is not block or other.start >= end:
                continue
            is_new = start < other.end and (other.mode == READ or other_position < position)
            if is_new and not (
                other.start == start and _is_in_place(operator, plan, other, written)
            ):
                yield other, written


def _is_in_place(operator: Operator, plan: Plan, first: Access, second: Access) -> bool:
    """For two that start at the same byte."""
    shared = operator.may_alias
    walks = [
        each.layout.walk
        for each in plan.operands
        if each.name in (first.name, second.name)
        and (shared is True or (shared and (each.mode != READ or each.alias in shared.split())))
    ]
    return len(walks) == 2 and walks[0] == walks[1]


def _fail_later(
    call: Call, stream: Stream, executor: Executor, failure: Failure, tensor: Tensor
) -> None:
    """Hardware accepts the launch and faults later."""
    describer = executor.created_by if pytorch.is_caller(tensor.created_by) else tensor.created_by
    failure.history = [Party("described", describer, str(tensor.layout)), *failure.history]
    status = call.machine.product.chip.core_exception
    call.machine.report_failure(call, failure.with_status(status))
    outputs = []
    for each, operand in zip(executor.tensors(), executor.plan.operands, strict=True):
        if operand.mode != READ and (block := call.machine.memory.find(each.address)):
            start = each.address - block.address + operand.layout.byte_offset
            if (size := min(operand.layout.pattern.extent, block.size - start)) > 0:
                outputs.append(Access(block, start, dense(size), operand.mode, operand.name))
    stream.enqueue(FailedTask(call, status, failure.message, outputs))
