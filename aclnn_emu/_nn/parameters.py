"""Kinds of operator parameter. Each knows its C type, its decoding and its own checks."""

import struct
from collections.abc import Collection, Hashable, Mapping
from typing import Any, ClassVar

from aclnn_emu._base import shim
from aclnn_emu._base.dtypes import DType, dtype_of, dtypes
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import HandleTable
from aclnn_emu._base.status import Status
from aclnn_emu._nn import descriptors
from aclnn_emu._nn.descriptors import Descriptor, Scalar, ScalarList, Tensor, TensorList
from aclnn_emu._nn.infos import ScalarInfo, TensorInfo
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.steps import Function
from aclnn_emu._runtime.blocks import READ, UPDATE, WRITE

# The same on every product, or by product family with "*" for the others.
DTypes = Collection[DType] | Mapping[str, Collection[DType]]

# The name of a tensor or of a provided shape, or a function that gives it; None is any shape.
ShapeRule = str | Function | None
INDEX_TYPES = dtypes("INT32 INT64")


def invalid(message: str) -> Failure:
    """What an operator's own argument checks return."""
    return Failure(Status.PARAM_INVALID, message)


def refused(message: str) -> Failure:
    """What a missing kernel, or a check in a kernel's tiling, returns."""
    return Failure(Status.INNER_NULLPTR, message)


def tiling_error(message: str) -> Failure:
    """What an operator without checks of its own returns when its kernel's tiling refuses."""
    return Failure(Status.INNER_TILING_ERROR, message)


def missing(name: str) -> Failure:
    return Failure(Status.PARAM_NULLPTR, f"{name} is null")


def require_dtype(name: str, dtype: DType, allowed: DTypes, family: str) -> None:
    where = ""
    if isinstance(allowed, Mapping):
        allowed, where = allowed.get(family, allowed["*"]), f" on {family}"
    if dtype not in allowed:
        names = ", ".join(str(each) for each in sorted(allowed))
        raise invalid(f"{name} has dtype {dtype}; allowed{where}: {names}")


class Parameter:
    """One parameter of an operator's C prototype. Several operators may share it.

    `decode` turns the C argument into a hashable description without device data, by which plans
    are cached. `alias` is the name by which checks and the body take it; by default the vendor's.
    """

    usual_c_type: ClassVar[str]
    is_number = False  # any value passes its own check, and programs often pass new ones

    def __init__(
        self, name: str, c_type: str = "", *, const: bool | None = None, alias: str = ""
    ) -> None:
        self.name = name
        self.alias = alias or name
        self.c_type = c_type or self.usual_c_type
        if const is not None:
            self.c_type = "const " * const + self.c_type.removeprefix("const ")

    def decode(self, raw: Any, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        """Appends to `used` each descriptor that must live until phase 2."""
        raise NotImplementedError

    def decoder(self) -> tuple[Any, ...]:
        """For shim.decode: `decode`, and the type and slot to read if it does no more than that."""
        return (self.decode,)

    def check(self, value: Any, family: str) -> None:
        pass

    def restore(self, value: Any) -> Any:
        """The decoded value as a check wants it."""
        return value

    def describe(self) -> str:
        return ""


class Value(Parameter):
    """An integer, passed by value."""

    usual_c_type = "int64_t"

    def __init__(
        self, name: str, c_type: str = "", *, choices: Collection[int] = (), **options: Any
    ) -> None:
        super().__init__(name, c_type, **options)
        self.choices = choices
        self.is_number = type(self) is Value and not choices

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        return raw

    def check(self, value: int, family: str) -> None:
        if self.choices and value not in self.choices:
            raise invalid(f"{self.name} is {value}; allowed: {self.describe()}")

    def describe(self) -> str:
        return listed(self.choices)


def listed(numbers: Collection[int]) -> str:
    if isinstance(numbers, range) and len(numbers) > 2:
        return f"{numbers[0]} to {numbers[-1]}"
    return ", ".join(str(int(number)) for number in numbers)


class Bool(Value):
    usual_c_type = "bool"

    def restore(self, value: int) -> bool:
        return bool(value)


class Axis(Value):
    """A dimension of the tensor `of`, or with `extra`, of one with that many more."""

    def __init__(self, name: str, of: str = "self", extra: int = 0, **options: Any) -> None:
        super().__init__(name, **options)
        self.of = of
        self.extra = extra


class Real(Parameter):
    """A float or a double, passed by value. Its bits tell -0.0 from 0.0, and equal NaNs."""

    usual_c_type = "double"
    is_number = True

    def decode(self, raw: float, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        return struct.pack("d", raw)

    def restore(self, value: bytes) -> Any:
        return struct.unpack("d", value)[0]


class DataType(Parameter):
    usual_c_type = "aclDataType"

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        return dtype_of(raw)


class Text(Parameter):
    """A C string, or None for a null pointer."""

    usual_c_type = "const char *"

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        try:
            return shim.read_string(raw) if raw else None
        except shim.BadAddress:
            raise invalid(f"{self.name} is {raw:#x}, where no text can be read") from None


class Pointer(Parameter):
    """A descriptor. With `optional`, a null pointer arrives as None."""

    def __init__(self, name: str, *, optional: bool = False, **options: Any) -> None:
        super().__init__(name, **options)
        self.optional = optional


class Ints(Pointer):
    """Arrives as a tuple."""

    usual_c_type = "const aclIntArray *"
    kind: ClassVar[type[descriptors.ValueArray]] = descriptors.IntArray

    def __init__(self, name: str, *, lengths: Collection[int] = (), **options: Any) -> None:
        super().__init__(name, **options)
        self.lengths = lengths

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        if not raw and self.optional:
            return None
        array = handles.get(raw, self.kind, self.name)
        used.append(array)
        return array.values

    def decoder(self) -> tuple[Any, ...]:
        return self.decode, self.kind, vars(descriptors.ValueArray)["values"]

    def check(self, value: tuple[int, ...] | None, family: str) -> None:
        if value is not None and self.lengths and len(value) not in self.lengths:
            raise invalid(f"{self.name} has {len(value)} values; allowed: {listed(self.lengths)}")


class Floats(Ints):
    usual_c_type = "const aclFloatArray *"
    kind = descriptors.FloatArray


class Bools(Ints):
    usual_c_type = "const aclBoolArray *"
    kind = descriptors.BoolArray


class Axes(Ints):
    """Distinct dimensions of the tensor `of`."""

    def __init__(self, name: str, of: str = "self", **options: Any) -> None:
        super().__init__(name, **options)
        self.of = of


class Typed(Pointer):
    """Has a dtype. With `promotes`, that takes part in choosing the type to compute in."""

    usually_promotes = True
    is_list = False

    def __init__(
        self,
        name: str,
        dtypes: DTypes | None = None,
        *,
        promotes: bool | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        self.dtypes = dtypes
        self.promotes = self.usually_promotes if promotes is None else promotes

    def members(self, value: Any) -> list[tuple[str, Any]]:
        """Its tensors or scalars with their names, in the order in which `decode` used them."""
        if self.is_list and value:
            return [(f"{self.name}[{position}]", each) for position, each in enumerate(value)]
        return [] if self.is_list or value is None else [(self.name, value)]

    def restore(self, value: Any) -> Any:
        if value is None:
            return None
        if self.is_list:
            return tuple(self._info(*each) for each in self.members(value))
        return self._info(self.name, value)

    def _info(self, name: str, member: Any) -> object:
        raise NotImplementedError

    def check(self, value: Any, family: str) -> None:
        for name, member in self.members(value) if self.dtypes is not None else ():
            # An empty tensor in a list is a placeholder, of any dtype.
            if not (self.is_list and isinstance(member, Layout) and not member.size):
                require_dtype(name, member.dtype, self.dtypes or (), family)

    def describe(self) -> str:
        by_family = self.dtypes if isinstance(self.dtypes, Mapping) else {"*": self.dtypes or ()}
        return "; ".join(
            ("" if family == "*" else f"on {family}: ") + " ".join(map(str, sorted(dtypes)))
            for family, dtypes in sorted(by_family.items(), key=lambda item: item[0])
        )

    def _list(
        self,
        raw: int,
        kind: type[descriptors.DescriptorList],
        handles: HandleTable,
        used: list[Descriptor],
    ) -> list[Any]:
        owner = handles.get(raw, kind, self.name)
        members = [
            handles.get(member, kind.member, f"{self.name}[{position}]")
            for position, member in enumerate(owner.values)
        ]
        used += (owner, *members)
        return members


class ScalarInput(Typed):
    usual_c_type = "const aclScalar *"
    usually_promotes = False
    is_number = True

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        if not raw and self.optional:
            return None
        scalar = handles.get(raw, Scalar, self.name)
        used.append(scalar)
        return scalar.value

    def decoder(self) -> tuple[Any, ...]:
        return (self.decode,) if self.is_list else (self.decode, Scalar, vars(Scalar)["value"])

    def _info(self, name: str, member: descriptors.ScalarValue) -> ScalarInfo:
        return tuple.__new__(ScalarInfo, (name, *member))


class ScalarInputList(ScalarInput):
    usual_c_type = "const aclScalarList *"
    is_list = True
    is_number = False

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        if not raw and self.optional:
            return None
        return tuple(each.value for each in self._list(raw, ScalarList, handles, used))


class Input(Typed):
    """A tensor that is read. `formats` names those allowed, as in "ND NCHW".

    With `tiled`, FRACTAL_NZ means tiles. With `coded`, it may have a dtype of codes.CODED. Either
    way the body gets, or returns, a plain array of values.
    """

    mode = READ
    usual_c_type = "const aclTensor *"

    def __init__(
        self,
        name: str,
        dtypes: DTypes | None = None,
        *,
        ranks: Collection[int] = (),
        shape: ShapeRule = None,
        formats: str = "",
        tiled: bool = False,
        coded: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(name, dtypes, **options)
        self.ranks = ranks
        self.shape = shape
        self.formats = formats.split()
        self.tiled = tiled
        self.coded = coded

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        if not raw and self.optional:
            return None
        if self.is_list:
            members = self._list(raw, TensorList, handles, used)
            return tuple(each.layout.tiled if self.tiled else each.layout for each in members)
        tensor = handles.get(raw, Tensor, self.name)
        used.append(tensor)
        return tensor.layout.tiled if self.tiled else tensor.layout

    def decoder(self) -> tuple[Any, ...]:
        is_plain = type(self).decode is Input.decode and not (self.is_list or self.tiled)
        return (self.decode, Tensor, vars(Tensor)["layout"]) if is_plain else (self.decode,)

    def _info(self, name: str, member: Layout) -> TensorInfo:
        return TensorInfo(name, member)

    def check(self, value: Any, family: str) -> None:
        super().check(value, family)
        for name, layout in self.members(value):
            if self.ranks and layout.rank not in self.ranks:
                raise invalid(f"{name} is {layout}; allowed ranks: {listed(self.ranks)}")
            form = layout.format_name
            if self.formats and form not in self.formats:
                raise invalid(f"{name} has format {form}; allowed: {', '.join(self.formats)}")


class Indices(Input):
    """A tensor of positions, which keeps its own dtype."""

    usually_promotes = False

    def __init__(self, name: str, dtypes: DTypes = INDEX_TYPES, **options: Any) -> None:
        super().__init__(name, dtypes, **options)


class Weight(Input):
    """A large matrix, tiled or coded, that the body gets as `Matrices`, in its own dtype.

    With `int4_words`, an INT32 matrix stands for one of INT4.
    """

    usually_promotes = False

    def __init__(self, name: str, dtypes: DTypes, int4_words: bool = False, **options: Any) -> None:
        super().__init__(name, dtypes, coded=True, **options)
        self.int4_words = int4_words

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        value: Any = super().decode(raw, handles, used)
        return value and (tuple(map(self._taken, value)) if self.is_list else self._taken(value))

    def _taken(self, layout: Layout) -> Layout:
        return (layout.words_as_int4 if self.int4_words else layout).tiled


class WeightList(Weight):
    usual_c_type = "const aclTensorList *"
    is_list = True


class Output(Input):
    """A tensor that is written and not read.

    With `casts`, the promoted dtype must be castable to its own. The result must have its shape,
    unless the vendor leaves that free in one of these ways:

    - `any_shape`: it has as many elements as the result, and takes them in row-major order.
    - `spare`: it has at least as many, and the result fills its first ones.
    - `broadcasts`: the result is broadcast to it.
    - `resized`: phase 2 waits for the result, and gives the descriptor the result's shape.
    """

    mode = WRITE
    usual_c_type = "aclTensor *"
    usually_promotes = False

    def __init__(
        self,
        name: str,
        dtypes: DTypes | None = None,
        *,
        casts: bool = False,
        resized: bool = False,
        spare: bool = False,
        any_shape: bool = False,
        broadcasts: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(name, dtypes, **options)
        self.casts = casts
        self.resized = resized
        self.spare = spare
        self.any_shape = any_shape
        self.broadcasts = broadcasts


class InOut(Output):
    mode = UPDATE
    usually_promotes = True


class InputList(Input):
    """Arrives as a sequence."""

    usual_c_type = "const aclTensorList *"
    is_list = True


class OutputList(Output):
    usual_c_type = "aclTensorList *"
    is_list = True


class InOutList(InOut):
    usual_c_type = "aclTensorList *"
    is_list = True
