"""Creates, reads and destroys tensors, scalars, arrays and lists."""

import struct
from collections.abc import Callable

from aclnn_emu._base import shim
from aclnn_emu._base.dtypes import Category, DType, dtype_of
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._capi.arguments import get, put, read, require
from aclnn_emu._capi.registry import FUNCTIONS, Function, api, value_api
from aclnn_emu._nn.descriptors import (
    BoolArray,
    Descriptor,
    DescriptorList,
    FloatArray,
    IntArray,
    Scalar,
    ScalarList,
    ScalarValue,
    Tensor,
    TensorList,
    ValueArray,
)
from aclnn_emu._nn.layout import Layout, Shape, layout_of
from aclnn_emu._runtime.calls import Call

MAX_DIMENSIONS = 25
MAX_ELEMENTS = 1 << 24  # of an array or a list


def _sizes(call: Call, name: str, address: int, count: int) -> bytes:
    if count > MAX_DIMENSIONS:
        message = f"{name} has {count} dimensions; a descriptor holds at most {MAX_DIMENSIONS}"
        raise Failure(Status.PARAM_INVALID, message)
    return read(call, name, address, count * 8)


@value_api
def aclCreateTensor(
    call: Call,
    shape: int,
    rank: int,
    dtype: int,
    strides: int,
    offset: int,
    form: int,
    storage: int,
    storage_rank: int,
    data: int,
) -> int:
    try:  # the commonest call of all, so it names a bad argument only on a second try
        if rank > MAX_DIMENSIONS or storage_rank > MAX_DIMENSIONS:
            raise shim.BadAddress
        sizes, stored = shim.read(shape, rank * 8), shim.read(storage, storage_rank * 8)
        steps = shim.read(strides, rank * 8) if strides else None
    except shim.BadAddress:
        sizes = _sizes(call, "viewDims", shape, rank)
        stored = _sizes(call, "storageDims", storage, storage_rank)
        steps = read(call, "stride", strides, rank * 8) if strides else None
    layout = layout_of(sizes, steps, offset, dtype, form, stored)
    return call.machine.handles.add(Tensor(layout, data), call).handle


@api
def aclInitTensor(
    call: Call,
    handle: int,
    shape: int,
    rank: int,
    dtype: int,
    strides: int,
    offset: int,
    form: int,
    storage: int,
    storage_rank: int,
    data: int,
) -> None:
    def new_or_kept(name: str, address: int, count: int, old: Shape) -> bytes:
        is_given = address and count
        return _sizes(call, name, address, count) if is_given else struct.pack(f"{len(old)}q", *old)

    tensor = call.machine.handles.get(handle, Tensor, "tensor")
    sizes = new_or_kept("viewDims", shape, rank, tensor.layout.shape)
    steps = read(call, "stride", strides, len(sizes)) if strides else None
    stored = new_or_kept("storageDims", storage, storage_rank, tensor.layout.storage_shape)
    tensor.layout = layout_of(sizes, steps, offset, dtype, form, stored)
    tensor.address = data or tensor.address


@value_api
def aclCreateScalar(call: Call, value: int, code: int) -> int:
    dtype = dtype_of(code)
    require(Status.PARAM_NULLPTR, value=value)
    if dtype.category is Category.OTHER or dtype is DType.COMPLEX32:
        raise Failure(Status.PARAM_INVALID, f"dataType is {code} ({dtype}), which no scalar has")
    scalar = Scalar(ScalarValue(dtype, read(call, "value", value, dtype.itemsize)))
    return call.machine.handles.add(scalar, call).handle


def _elements(call: Call, address: int, count: int, element: str) -> tuple[int, ...]:
    if address and count > MAX_ELEMENTS:
        raise Failure(Status.PARAM_INVALID, f"size is {count}; at most {MAX_ELEMENTS} are allowed")
    return get(call, "value", address, f"{count}{element}") if address else ()


def _declare_destroy(kind: type[Descriptor]) -> None:
    name = kind.kind.split()[-1]

    def destroy(call: Call, handle: int) -> None:
        if handle:
            handles = call.machine.handles
            descriptor = handles.get(handle, kind, name)
            handles.remove(descriptor, call)
            if isinstance(descriptor, DescriptorList):
                _destroy_members(call, descriptor)

    FUNCTIONS["aclDestroy" + kind.__name__] = Function(destroy)


def _destroy_members(call: Call, owner: DescriptorList) -> None:
    """One dead member does not keep the others alive."""
    handles, failures = call.machine.handles, []
    for position, handle in enumerate(owner.values):
        try:
            if handle:
                member = handles.get(handle, owner.member, f"member {position} of {owner}")
                handles.remove(member, call, note=f"with {owner}")
        except Failure as failure:
            failure.fix = "a list destroys its members; destroy either the list or them"
            failures.append(failure)
    if failures:
        raise failures[0]


def _declare_sequence(kind: type[ValueArray]) -> None:
    def create(call: Call, address: int, count: int) -> int:
        descriptor = kind(_elements(call, address, count, kind.element))
        return call.machine.handles.add(descriptor, call).handle

    def get_size(call: Call, handle: int, size: int) -> None:
        require(Status.PARAM_NULLPTR, size=size)
        descriptor = call.machine.handles.get(handle, kind, kind.kind)
        put(call, "size", size, "Q", len(descriptor.values))

    FUNCTIONS["aclCreate" + kind.__name__] = Function(create, has_status=False)
    FUNCTIONS[f"aclGet{kind.__name__}Size"] = Function(get_size)
    _declare_destroy(kind)


def _declare_getter(name: str, layout: str, field: Callable[[Tensor], int]) -> None:
    def getter(call: Call, handle: int, result: int) -> None:
        require(Status.PARAM_NULLPTR, result=result)
        tensor = call.machine.handles.get(handle, Tensor, "tensor")
        put(call, "result", result, layout, field(tensor))

    FUNCTIONS[name] = Function(getter)


def _declare_array_getter(name: str, field: Callable[[Layout], Shape]) -> None:
    def getter(call: Call, handle: int, values: int, count: int) -> None:
        require(Status.PARAM_NULLPTR, values=values, count=count)
        sizes = field(call.machine.handles.get(handle, Tensor, "tensor").layout)
        put(call, "count", count, "Q", len(sizes))
        array = shim.new_array(8 * len(sizes))
        put(call, "values", array, f"{len(sizes)}Q", *(size % 2**64 for size in sizes))
        put(call, "values", values, "Q", array)

    FUNCTIONS[name] = Function(getter)


@api
def aclSetRawTensorAddr(call: Call, handle: int, address: int) -> None:
    call.machine.handles.get(handle, Tensor, "tensor").address = address


_declare_destroy(Tensor)
_declare_destroy(Scalar)
for _kind in (IntArray, FloatArray, BoolArray, TensorList, ScalarList):
    _declare_sequence(_kind)
_declare_getter("aclGetViewOffset", "q", lambda tensor: tensor.layout.offset)
_declare_getter("aclGetFormat", "i", lambda tensor: tensor.layout.format)
_declare_getter("aclGetDataType", "i", lambda tensor: tensor.layout.dtype)
_declare_getter("aclGetRawTensorAddr", "Q", lambda tensor: tensor.address)
_declare_array_getter("aclGetViewShape", lambda layout: layout.shape)
_declare_array_getter("aclGetViewStrides", lambda layout: layout.strides)
_declare_array_getter("aclGetStorageShape", lambda layout: layout.storage_shape)
