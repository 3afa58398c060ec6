"""Creates, reads and destroys tensors, scalars, arrays and lists."""

import struct
from collections.abc import Callable

from aclnn_emu._base import shim
from aclnn_emu._base.dtypes import Category, DType, dtype_of
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACLNN
from aclnn_emu._capi.arguments import get, put, read, require
from aclnn_emu._capi.registry import Handler, api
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
from aclnn_emu._nn.layout import FORMATS, Layout, Shape, layout_of, layout_of_record
from aclnn_emu._runtime.calls import Call

MAX_DIMENSIONS = 25
MAX_ELEMENTS = 1 << 24  # of an array or a list
_ACL_FORMATS = {form: form for form, name in FORMATS.items() if name != "DHWCN"}
_CREATES = api(ACLNN, on_failure=0, may_fail=True, describes=True)


def _sizes(call: Call, name: str, address: int, count: int) -> bytes:
    if count > MAX_DIMENSIONS:
        message = f"{name} has {count} dimensions; a descriptor holds at most {MAX_DIMENSIONS}"
        raise Failure(Status.PARAM_INVALID, message)
    return read(call, name, address, count * 8)


def _create_tensor(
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
    sizes = _sizes(call, "viewDims", shape, rank)
    stored = _sizes(call, "storageDims", storage, storage_rank)
    steps = read(call, "stride", strides, rank * 8) if strides else None
    layout = layout_of(sizes, steps, offset, dtype, form, stored)
    return call.machine.handles.add(Tensor(layout, data), call).handle


@api(ACLNN)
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
    tensor.address, tensor.rewritten_by = data or tensor.address, None


@_CREATES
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


def _destroyer(kind: type[Descriptor]) -> Handler:
    name = kind.kind.split()[-1]

    def destroy(call: Call, handle: int) -> None:
        if handle:
            handles = call.machine.handles
            descriptor = handles.get(handle, kind, name)
            handles.remove(descriptor, call)
            if isinstance(descriptor, DescriptorList):
                _destroy_members(call, descriptor)

    return destroy if issubclass(kind, DescriptorList) else shim.destroyer(kind, destroy)


def _destroy_members(call: Call, owner: DescriptorList) -> None:
    """One dead member does not keep the others alive."""
    handles, failures = call.machine.handles, []
    for position, handle in enumerate(owner.values):
        try:
            if handle:
                member = handles.get(handle, owner.member, f"member {position} of {owner}")
                handles.remove(member, call, "destroyed", f"with {owner}")
        except Failure as failure:
            failure.fix = "a list destroys its members; destroy either the list or them"
            failures.append(failure)
    if failures:
        raise failures[0]


def _creator(kind: type[ValueArray]) -> Handler:
    def create(call: Call, address: int, count: int) -> int:
        descriptor = kind(_elements(call, address, count, kind.element))
        return call.machine.handles.add(descriptor, call).handle

    return create


def _size_getter(kind: type[ValueArray]) -> Handler:
    def get_size(call: Call, handle: int, size: int) -> None:
        require(Status.PARAM_NULLPTR, size=size)
        descriptor = call.machine.handles.get(handle, kind, kind.kind)
        put(call, "size", size, "Q", len(descriptor.values))

    return get_size


def _getter(layout: str, field: Callable[[Tensor], int]) -> Handler:
    def getter(call: Call, handle: int, result: int) -> None:
        require(Status.PARAM_NULLPTR, result=result)
        tensor = call.machine.handles.get(handle, Tensor, "tensor")
        put(call, "result", result, layout, field(tensor))

    return getter


def _array_getter(field: Callable[[Layout], Shape]) -> Handler:
    def getter(call: Call, handle: int, values: int, count: int) -> None:
        require(Status.PARAM_NULLPTR, values=values, count=count)
        sizes = field(call.machine.handles.get(handle, Tensor, "tensor").layout)
        put(call, "count", count, "Q", len(sizes))
        array = shim.new_array(8 * len(sizes))
        put(call, "values", array, f"{len(sizes)}Q", *(size % 2**64 for size in sizes))
        put(call, "values", values, "Q", array)

    return getter


@api(ACLNN)
def aclSetRawTensorAddr(call: Call, handle: int, address: int) -> None:
    call.machine.handles.get(handle, Tensor, "tensor").address = address


_CREATES.define("aclCreateTensor", shim.tensor_creator(Tensor, layout_of_record, _create_tensor))
_CREATES.define("aclCreateIntArray", _creator(IntArray))
_CREATES.define("aclCreateFloatArray", _creator(FloatArray))
_CREATES.define("aclCreateBoolArray", _creator(BoolArray))
_CREATES.define("aclCreateTensorList", _creator(TensorList))
_CREATES.define("aclCreateScalarList", _creator(ScalarList))

_DESTROYS = api(ACLNN, releases=True, describes=True)
_DESTROYS.define("aclDestroyTensor", _destroyer(Tensor))
_DESTROYS.define("aclDestroyScalar", _destroyer(Scalar))
_DESTROYS.define("aclDestroyIntArray", _destroyer(IntArray))
_DESTROYS.define("aclDestroyFloatArray", _destroyer(FloatArray))
_DESTROYS.define("aclDestroyBoolArray", _destroyer(BoolArray))
_DESTROYS.define("aclDestroyTensorList", _destroyer(TensorList))
_DESTROYS.define("aclDestroyScalarList", _destroyer(ScalarList))

_GETS = api(ACLNN, may_fail=False)
_GETS.define("aclGetIntArraySize", _size_getter(IntArray))
_GETS.define("aclGetFloatArraySize", _size_getter(FloatArray))
_GETS.define("aclGetBoolArraySize", _size_getter(BoolArray))
_GETS.define("aclGetTensorListSize", _size_getter(TensorList))
_GETS.define("aclGetScalarListSize", _size_getter(ScalarList))
_GETS.define("aclGetViewOffset", _getter("q", lambda tensor: tensor.layout.offset))
_GETS.define("aclGetFormat", _getter("i", lambda x: _ACL_FORMATS.get(x.layout.format, -1)))
_GETS.define("aclGetDataType", _getter("i", lambda tensor: tensor.layout.dtype))
_GETS.define("aclGetRawTensorAddr", _getter("Q", lambda tensor: tensor.address))
_GETS.define("aclGetViewShape", _array_getter(lambda layout: layout.shape))
_GETS.define("aclGetViewStrides", _array_getter(lambda layout: layout.strides))
_GETS.define("aclGetStorageShape", _array_getter(lambda layout: layout.storage_shape))
