"""An array that notes which of its elements a user's operator assigns, and whether it does more."""

import functools
from typing import Any

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._nn.infos import TensorInfo
from aclnn_emu._nn.launch import Launch

_MAX_LISTED = 1 << 18  # elements; of more, the checkers learn only that some were written
_HARMLESS = frozenset({"shape", "ndim", "size", "dtype", "itemsize", "nbytes"})


class Usage:
    """What happens to `array`, the contents of a tensor, through the view `watched()`."""

    def __init__(self, array: Array, tensor: TensorInfo) -> None:
        self.array = array
        self.may_be_read = False
        self.is_assigned = False
        self._tensor = tensor
        self._count = 0
        self._offsets: list[Array] = []  # in bytes, of the assigned elements

    def watched(self) -> "Watched":
        view = self.array.view(Watched)
        view._usage = self
        return view

    @functools.cached_property
    def _offsets_by_axis(self) -> list[Array]:
        shape, strides = self._tensor.shape, self._tensor.byte_strides
        places = zip(np.indices(shape, np.int64, sparse=True), strides, strict=True)
        return [np.broadcast_to(each * stride, shape) for each, stride in places]

    def note(self, key: Any) -> None:
        """It costs as much as the assignment did, however large the tensor is."""
        self.is_assigned = True
        nothing = np.broadcast_to(np.int64(0), self._tensor.shape)[key]
        self._count += nothing.size
        if self._count <= _MAX_LISTED and not self.may_be_read:
            offsets = sum((each[key] for each in self._offsets_by_axis), nothing)
            self._offsets.append(np.ravel(offsets))

    def tell(self, launch: Launch) -> None:
        """Tells the checkers the assigned elements, if the body touched no others."""
        name, itemsize = self._tensor.name, self._tensor.dtype.itemsize
        if self.may_be_read or not self.is_assigned:
            return
        if self._count > _MAX_LISTED:
            launch.narrow(name, None)
            return
        offsets = np.unique(np.concatenate(self._offsets))
        run_starts = np.flatnonzero(np.diff(offsets) != itemsize) + 1
        width = int(np.gcd.reduce(run_starts, initial=offsets.size)) or 1  # divides every run
        launch.narrow(name, offsets[::width], itemsize=width * itemsize)


class Watched(np.ndarray[Any, np.dtype[Any]]):
    """Whatever derives from it is a plain array, and counts as a possible read."""

    _usage: Usage | None = None

    def __setitem__(self, key: Any, value: Any) -> None:
        key = _plain(key)
        np.asarray(self)[key] = _plain(value)
        if self._usage and self.shape == self._usage.array.shape:
            self._usage.note(key)
        else:
            _plain(self)  # reshaped in place, so the key says nothing about the tensor

    def __getitem__(self, key: Any) -> Any:
        return _plain(self)[key]

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_") or name in _HARMLESS:
            return super().__getattribute__(name)
        return getattr(_plain(self), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*_plain(inputs), **_plain(options))

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        _plain(self)  # it may be inside a container that `_plain` does not open
        return super().__array_function__(func, (np.ndarray,), _plain(args), _plain(kwargs))


def _plain(value: Any) -> Any:
    if isinstance(value, Watched):
        if value._usage:
            value._usage.may_be_read = True
        return np.asarray(value)
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (tuple, list) else value
