"""The calls on executors: repeating one, and moving it to other memory."""

import copy

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACLNN
from aclnn_emu._capi.arguments import require
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._nn.descriptors import Descriptor, Tensor, TensorList
from aclnn_emu._nn.executor import Executor
from aclnn_emu._nn.generated import NUMBERED, slots
from aclnn_emu._runtime.blocks import READ, WRITE
from aclnn_emu._runtime.calls import Call


def _executor(call: Call, handle: int) -> Executor:
    require(Status.INNER_NULLPTR, executor=handle)
    return call.machine.handles.get(handle, Executor, "executor", Status.INNER)


def _copies_onto_itself(executor: Executor) -> bool:
    """The vendor's ViewCopy then leaves the copy out (ops-math, contiguous.cpp)."""
    if executor.operator.name != "aclnnInplaceCopy" or executor.plan.run is None:
        return False
    target, source = (
        (each.address + each.layout.byte_offset, each.layout.dtype, each.layout.shape)
        for each in executor.tensors()
    )
    return target == source and all(each.layout.is_contiguous for each in executor.tensors())


def _with_own_addresses(executor: Executor) -> list[Descriptor]:
    """A generated operator copies them from the descriptors (opbase, indv_executor_tensor.cpp)."""
    return [copy.copy(each) if isinstance(each, Tensor) else each for each in executor.bound]


@api(ACLNN)
def aclSetAclOpExecutorRepeatable(call: Call, handle: int) -> None:
    from aclnn_emu._ops.single_use import single_use_because  # most programs never ask

    executor = _executor(call, handle)
    plan, chip = executor.plan, call.machine.product.chip
    reason = plan.single_use_because or single_use_because(executor.operator, plan, chip)
    if reason or _copies_onto_itself(executor):
        message = f"{executor} cannot repeat, since {reason or 'it copies a tensor onto itself'}"
        fix = "call phase 1 for each run"
        raise Failure(Status.INNER, message, history=executor.history(), fix=fix)
    executor.is_repeatable = True
    # A strided input is first made dense, by a step that does follow its descriptor.
    if executor.operator.name in NUMBERED and all(x.layout.is_contiguous for x in plan.operands):
        executor.bound = _with_own_addresses(executor)


@api(ACLNN, releases=True)
def aclDestroyAclOpExecutor(call: Call, handle: int) -> None:
    call.machine.handles.remove(_executor(call, handle), call)


def _set_address(
    call: Call, handle: int, modes: tuple[int, ...], place: tuple[int, ...], tensor: int, to: int
) -> None:
    """The descriptor selects the operand, unless the vendor generates the operator's API.

    Then `place` does: an index among the tensors of these modes, or a parameter's and a member's.
    """
    require(Status.INNER_NULLPTR, tensor=tensor)
    given = call.machine.handles.get(tensor, Tensor, "tensor")
    executor = call.machine.handles.live.get(handle)
    if not isinstance(executor, Executor) or executor.operator.name not in NUMBERED:
        given.address = to
        _executor(call, handle)
        return
    executor.descriptors = executor.bound = _with_own_addresses(executor)
    given.address = to
    groups = [
        each for mode in modes for each in slots(executor.operator.parameters, executor.plan, mode)
    ]
    if len(place) == 1:
        groups = [[slot] for group in groups for slot in group]
    index, member = (*place, 0)[:2]
    is_within = index < len(groups) and member < len(groups[index])
    if not is_within or (position := groups[index][member]) is None:
        message = f"the index is {index}, where {executor.operator.name} has no tensor"
        fix = "count the tensors in the order of phase 1, null ones too; this operator goes by that"
        raise Failure(Status.PARAM_INVALID, message, history=executor.history(), fix=fix)
    own = executor.tensors()[position]
    own.address = to + given.layout.byte_offset - own.layout.byte_offset


def _member(call: Call, tensors: int, position: int) -> int:
    require(Status.INNER_NULLPTR, tensors=tensors)
    members: tuple[int, ...] = call.machine.handles.get(tensors, TensorList, "tensors").values
    if position >= len(members):
        message = f"relativeIndex is {position}, but the list has {len(members)} tensors"
        raise Failure(Status.PARAM_INVALID, message)
    return members[position]


@api(ACLNN)
def aclSetTensorAddr(call: Call, executor: int, index: int, tensor: int, address: int) -> None:
    _set_address(call, executor, (READ, WRITE), (index,), tensor, address)


@api(ACLNN)
def aclSetInputTensorAddr(call: Call, executor: int, index: int, tensor: int, address: int) -> None:
    _set_address(call, executor, (READ,), (index,), tensor, address)


@api(ACLNN)
def aclSetOutputTensorAddr(call: Call, executor: int, index: int, tensor: int, to: int) -> None:
    _set_address(call, executor, (WRITE,), (index,), tensor, to)


@api(ACLNN)
def aclSetDynamicTensorAddr(
    call: Call, executor: int, index: int, at: int, tensors: int, address: int
) -> None:
    _set_address(call, executor, (READ, WRITE), (index, at), _member(call, tensors, at), address)


@api(ACLNN)
def aclSetDynamicInputTensorAddr(
    call: Call, executor: int, index: int, at: int, tensors: int, address: int
) -> None:
    _set_address(call, executor, (READ,), (index, at), _member(call, tensors, at), address)


@api(ACLNN)
def aclSetDynamicOutputTensorAddr(
    call: Call, executor: int, index: int, at: int, tensors: int, address: int
) -> None:
    _set_address(call, executor, (WRITE,), (index, at), _member(call, tensors, at), address)


alias("AclSetTensorAddr", aclSetTensorAddr)
alias("AclSetInputTensorAddr", aclSetInputTensorAddr)
alias("AclSetOutputTensorAddr", aclSetOutputTensorAddr)
alias("AclSetDynamicTensorAddr", aclSetDynamicTensorAddr)
alias("AclSetDynamicInputTensorAddr", aclSetDynamicInputTensorAddr)
alias("AclSetDynamicOutputTensorAddr", aclSetDynamicOutputTensorAddr)
