"""Turns a case, a plain description of an operator's inputs, into a call through the C ABI."""

import copy
import ctypes
from collections.abc import Mapping

import numpy as np

from aclnn_emu._base.dtypes import Category, DType
from aclnn_emu._nn import parameters as kinds
from aclnn_emu._nn.conversion import numpy_type
from aclnn_emu._nn.layout import FORMATS

SAME = object()  # as an aclDataType: the dtype under test
FORMAT_CODES = {name: code for code, name in FORMATS.items()}
_FLOAT_EDGES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 3, 20, -20]
_INTEGER_EDGES = [1, 2, 3, 5, -1, -2, -5]
_BY_NUMPY = {numpy_type(each): each for each in DType if 0 <= each <= 27 and each.name != "STRING"}
_ARRAYS = {
    kinds.Floats: ("aclCreateFloatArray", ctypes.c_float),
    kinds.Bools: ("aclCreateBoolArray", ctypes.c_bool),
}


class T:
    """A tensor: random in [low, high), or with given values; by default of the dtype under test.

    With `edges=k`, it holds NaN, infinities, signed zeros and ties, so that the tensors with
    k = 0 and 1 pair each with each.
    """

    def __init__(self, *shape, dtype=None, low=-3, high=3, values=None, edges=None, format="ND"):
        self.shape, self.dtype, self.low, self.high = shape, dtype, low, high
        self.values, self.edges, self.format = values, edges, format

    def array(self, dtype, random):
        values, shape = self.values, self.shape
        is_whole = dtype.category < Category.FLOATING
        if self.edges is not None:
            pool = np.array(_INTEGER_EDGES if is_whole else _FLOAT_EDGES)
            pool = np.abs(pool) if dtype.storage[0] == "u" and is_whole else pool
            square = np.broadcast_to(pool, (pool.size, pool.size))
            values = np.roll(square.T if self.edges % 2 else square, self.edges // 2, 1)
            values = random.choice(pool, shape) if shape else values
        elif values is not None:
            values = np.reshape(values, shape) if shape else values
        elif dtype is DType.BOOL:
            values = random.integers(int(self.low > 0), 2, shape)
        elif is_whole:
            low = np.ceil(max(self.low, 0) if dtype.storage[0] == "u" else self.low)
            values = random.integers(low, max(np.ceil(self.high), low + 1), shape)
        else:
            values = random.uniform(self.low, self.high, shape)
            if dtype.category is Category.COMPLEX:
                values = values + 1j * random.uniform(-1, 1, shape)
        return np.asarray(values).astype(numpy_type(dtype))


class S:
    """A scalar of a named dtype. A plain number is a BOOL, INT64, FLOAT or COMPLEX64 scalar."""

    def __init__(self, value, dtype):
        self.value, self.dtype = value, dtype


def dtypes_of(parameter, family):
    allowed = parameter.dtypes
    if isinstance(allowed, Mapping):
        allowed = allowed.get(family, allowed["*"])
    return sorted(allowed or [DType.FLOAT])


def _nearest(dtype, parameter, family):
    allowed = dtypes_of(parameter, family)
    if parameter.dtypes is None or dtype in allowed:
        return dtype
    alike = [each for each in allowed if each.category is dtype.category]
    return (alike or allowed)[0]


def _each(value):
    return value if isinstance(value, list) else [] if value is None else [value]


class _Tensor:
    def __init__(self, array, form):
        self.array, self.format = array, form

    def place(self, acl, is_strided):
        """If strided, with reversed axes, gaps and an offset."""
        array = self.array
        is_strided = is_strided and array.size
        padded = [size + 1 for size in reversed(array.shape)] if is_strided else array.shape
        self.buffer = np.ones(int(np.prod(padded)) + 3 * bool(is_strided), array.dtype)
        self.view = self.buffer[3 * bool(is_strided) :].reshape(padded)
        if is_strided:
            self.view = self.view.T[(..., *map(slice, array.shape))]
        self.view[...] = array
        self.address = acl.upload(self.buffer)
        strides = [step // array.itemsize for step in self.view.strides] if is_strided else None
        layout = (strides, 3, [self.buffer.size]) if is_strided else (None, 0, None)
        dtype, form = _BY_NUMPY[array.dtype], FORMAT_CODES[self.format]
        self.handle = acl.describe(self.address, array.shape, dtype, *layout, form)
        return self.handle

    def read(self, acl, where):
        """The view's contents, after checking that the bytes around it are as they were."""
        after = acl.download(self.address, self.buffer.shape, self.buffer.dtype)
        offset = self.view.ctypes.data - self.buffer.ctypes.data if self.view.size else 0
        result = np.ndarray(self.view.shape, after.dtype, after, offset, self.view.strides).copy()
        self.view[...] = result
        assert after.tobytes() == self.buffer.tobytes(), f"{where}: wrote outside the view"
        return result


class Call:
    def __init__(self, operator, case, dtype, family, seed):
        self.operator, self.dtype, self.family = operator, dtype, family
        self.random = np.random.default_rng(seed)
        self.has_edges = False
        self.output_parameters = [p for p in operator.parameters if isinstance(p, kinds.Output)]
        given = [p for p in operator.parameters if getattr(p, "mode", 0) != kinds.Output.mode]
        self.values = {p: self._realize(p, value) for p, value in zip(given, case, strict=True)}
        self.inputs = [self._plain(value) for value in self.values.values()]
        self.tensors = [t for v in self.values.values() for t in _each(v) if isinstance(t, _Tensor)]
        self.float_dtypes = [_BY_NUMPY[each.array.dtype] for each in self.tensors] or [dtype]

    def _realize(self, parameter, value):
        if isinstance(value, list) and isinstance(parameter, kinds.Typed):
            return [self._realize(parameter, each) for each in value]
        if isinstance(value, T):
            self.has_edges |= value.edges is not None
            dtype = value.dtype and DType[value.dtype]
            dtype = _nearest(self.dtype, parameter, self.family) if dtype is None else dtype
            return _Tensor(value.array(dtype, self.random), value.format)
        if isinstance(parameter, kinds.DataType):
            return self.dtype if value is SAME else DType[value]
        if isinstance(value, S):
            return np.array(value.value).astype(numpy_type(DType[value.dtype]))[()]
        if isinstance(parameter, kinds.ScalarInput) and value is not None:
            usual = {bool: "BOOL", int: "INT64", float: "FLOAT", complex: "COMPLEX64"}[type(value)]
            dtype = _nearest(DType[usual], parameter, self.family)
            return np.array(value).astype(numpy_type(dtype))[()]
        return value

    def _plain(self, value):
        if isinstance(value, list):
            return list(map(self._plain, value))
        if isinstance(value, np.generic):
            return (value.astype(float) if value.dtype.kind == "V" else value).item()
        return value.array if isinstance(value, _Tensor) else value

    def fits_in_place(self, expected):
        pairs = zip(_each(self.values[self.output_parameters[0]]), _each(expected), strict=True)
        return all(
            each.array.shape == wanted.shape
            and _BY_NUMPY[wanted.dtype].category <= _BY_NUMPY[each.array.dtype].category
            for each, wanted in pairs
        )

    def add_outputs(self, expected, chosen):
        """Their shapes are the oracle's, unless a T says otherwise."""
        self.expected = dict(zip(self.output_parameters, expected, strict=True))
        for (parameter, wanted), choice in zip(
            self.expected.items(), chosen or [None] * len(expected), strict=True
        ):
            if parameter not in self.values:
                made = [self._output(parameter, each, choice) for each in _each(wanted)]
                self.values[parameter] = made if parameter.is_list else next(iter(made), None)

    def _output(self, parameter, expected, choice):
        choice = choice if isinstance(choice, T) else T(dtype=choice)
        dtype = _BY_NUMPY[expected.dtype]
        if dtype.category >= Category.FLOATING:
            dtype = self._narrowed(dtype)
        dtype = DType[choice.dtype] if choice.dtype else _nearest(dtype, parameter, self.family)
        shape = choice.shape or expected.shape
        first = self.tensors[0] if self.tensors else None
        is_alike = first and first.array.ndim == len(shape) and choice.format == "ND"
        return _Tensor(
            np.ones(shape, numpy_type(dtype)), first.format if is_alike else choice.format
        )

    def _narrowed(self, wide):
        if wide.category is self.dtype.category:
            return self.dtype
        is_double = self.dtype in (DType.DOUBLE, DType.COMPLEX128)
        if wide.category is Category.COMPLEX:
            return DType.COMPLEX128 if is_double else DType.COMPLEX64
        return DType.DOUBLE if is_double else DType.FLOAT

    def _argument(self, acl, parameter, value, is_strided):
        if value is None:
            return None
        if isinstance(value, _Tensor):
            return value.place(acl, is_strided and not getattr(parameter, "resized", False))
        if isinstance(value, np.generic):
            data = np.array(value)
            return acl.aclCreateScalar(data.ctypes.data, _BY_NUMPY[data.dtype])
        if isinstance(parameter, kinds.Typed):
            members = [self._argument(acl, parameter, each, is_strided) for each in value]
            kind = "Tensor" if isinstance(parameter, kinds.Input) else "Scalar"
            create = getattr(acl, f"aclCreate{kind}List")
            return create((ctypes.c_void_p * len(members))(*members), len(members))
        if isinstance(parameter, kinds.Ints):
            create, element = _ARRAYS.get(type(parameter), ("aclCreateIntArray", ctypes.c_int64))
            return getattr(acl, create)((element * len(value))(*value), len(value))
        return value.encode() if isinstance(value, str) else value

    def _arguments(self, acl, is_strided):
        return [
            self._argument(acl, p, self.values[p], is_strided) for p in self.operator.parameters
        ]

    def run(self, acl, is_strided, where):
        """Yields each output with its expected value and its dtype."""
        status, size, executor = acl.prepare(self.operator.name, *self._arguments(acl, is_strided))
        status = status or self._finish(acl, size, executor)
        assert status == 0, (where, acl.aclGetRecentErrMsg())
        for parameter, expected in self.expected.items():
            outputs = _each(self.values[parameter]) if expected is not None else []
            for output, wanted in zip(outputs, _each(expected), strict=True):
                actual = output.read(acl, where)
                if parameter.resized:
                    assert _view_shape(acl, output.handle) == wanted.shape, where
                    actual = actual.ravel()[: wanted.size]
                yield actual.reshape(wanted.shape), wanted, _BY_NUMPY[actual.dtype]
        written = [t for p in self.output_parameters for t in _each(self.values[p])]
        for tensor in (each for each in self.tensors if each not in written):
            assert tensor.read(acl, where).tobytes() == tensor.array.tobytes(), (
                f"{where}: input changed"
            )

    def attempt(self, acl):
        status, size, executor = acl.prepare(self.operator.name, *self._arguments(acl, False))
        return status or self._finish(acl, size, executor)

    def _finish(self, acl, size, executor):
        second_phase = getattr(acl, self.operator.name)
        status = second_phase(acl.malloc(size) if size else None, size, executor, None)
        return status or acl.aclrtSynchronizeStream(None)


def _view_shape(acl, handle):
    sizes, rank = ctypes.POINTER(ctypes.c_int64)(), ctypes.c_uint64()
    acl.ok("aclGetViewShape", handle, ctypes.byref(sizes), ctypes.byref(rank))
    return tuple(sizes[: rank.value])


def _reshapings(shape):
    yield from ((), (1,), (*shape, 1), (2, *shape), shape[1:], shape[::-1])
    for axis in range(len(shape)):
        for size in (0, 1, shape[axis] + 1):
            yield (*shape[:axis], size, *shape[axis + 1 :])


def _changes(parameter, value, family):
    if isinstance(value, _Tensor):
        for shape in _reshapings(value.array.shape):
            yield shape, _Tensor(np.resize(value.array, shape), value.format)
        for dtype in set(_BY_NUMPY.values()) & set(dtypes_of(parameter, family)):
            array = value.array.real.astype(float).astype(numpy_type(dtype))
            yield dtype, _Tensor(array, value.format)
    elif isinstance(value, list | tuple):
        value = list(value)
        yield from (("no values", []), ("one less", value[1:]), ("one more", value + value[:1]))
        for change, first in _changes(parameter, value[0], family) if value else ():
            yield f"first {change}", [first, *value[1:]]
    elif isinstance(value, np.generic):
        yield from ((each, each) for each in (np.int64(0), np.int64(-1), np.float32("nan")))
    elif type(value) in (int, float, bool):
        others = {int: (-100, -1, 0, 1, 2, 100), float: (-1.0, 0.0, np.nan), bool: (not value,)}
        yield from ((each, each) for each in others[type(value)])
    elif isinstance(value, str):
        yield from (("other text", "?"), ("no text", ""))


def _extremes(parameter, value, family):
    whole, real = (2**40, 2**63 - 1, -(2**63)), (1e300, -1e300, np.inf, np.nan)
    if isinstance(value, list | tuple) and value:
        for change, each in _extremes(parameter, value[0], family):
            yield f"first {change}", [each, *value[1:]]
            if len(value) > 1:
                yield f"all {change}", [each] * len(value)
    elif isinstance(value, np.generic):
        scalars = (*map(np.int64, whole), *map(np.float64, real), np.float32(3e38))
        yield from ((each, each) for each in scalars)
    elif type(value) in (int, float):
        is_real = isinstance(parameter, kinds.Real | kinds.Floats)
        yield from ((each, each) for each in (real if is_real else whole))


def mutations(call, extreme=False):
    """Calls that differ from a valid one in one argument. With `extreme`, by a huge number too."""
    for parameter, value in call.values.items():
        changes = list(_changes(parameter, value, call.family))
        changes += _extremes(parameter, value, call.family) if extreme else ()
        changes += [("null", None)] * isinstance(parameter, kinds.Pointer | kinds.Text)
        for change, replacement in changes:
            mutated = copy.copy(call)
            mutated.values = call.values | {parameter: replacement}
            yield f"{parameter.name}: {change}", mutated
