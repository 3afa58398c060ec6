"""A matrix, or a batch of them, that is too large to unpack whole: a body reads it in columns."""

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import DType
from aclnn_emu._kernels.lines import Lines
from aclnn_emu._nn import codes
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.storage import Packing

# By the character of a NumPy dtype.
_BY_CHARACTER = {"f": DType.FLOAT, "e": DType.FLOAT16, "E": DType.BF16, "b": DType.INT8}
_READ_IN_PLACE = {*_BY_CHARACTER.values(), DType.INT4}


class Matrices:
    """What a body gets for a `Weight`. `stored` is the array as it lies in device memory."""

    __slots__ = ("stored", "shape", "packing", "threads", "_coded")

    def __init__(
        self,
        stored: Array,
        shape: Shape | None = None,
        packing: Packing | None = None,
        coded: DType | None = None,
        threads: int = 1,
    ) -> None:
        if packing and not packing.has_rows:
            stored, packing = packing.read(stored), None
        self.stored = stored
        self.shape: Shape = stored.shape if shape is None else shape
        self.packing = packing
        self.threads = threads  # that a product with it may use
        self._coded = coded

    def __getitem__(self, index: int) -> "Matrices":
        """One of a batch, such as an expert's weight."""
        return Matrices(self.stored[index], self.shape[1:], self.packing, self._coded, self.threads)

    def lines(self) -> Lines | None:
        """For a kernel that reads it in place, if its dtype and strides allow that."""
        stored, packing, shape = self.stored, self.packing, self.shape
        dtype, strides = self._coded or _BY_CHARACTER.get(stored.dtype.char), stored.strides
        if dtype not in _READ_IN_PLACE or len(shape) < 2:
            return None
        if packing:
            return Lines(dtype, shape, strides[:-1], packing.is_transposed, packing.strip_width)
        if self._coded or stored.itemsize not in strides[-2:]:
            return None
        are_columns = strides[-2] == stored.itemsize
        return Lines(dtype, shape, (*strides[:-2], strides[-1 if are_columns else -2]), are_columns)

    def columns(self, start: int, stop: int) -> Array:
        """In their own dtype, or as float32 if it is coded. `start` suits COLUMN_ALIGNMENT.

        Only a weight that is neither packed nor coded gives a view of device memory.
        """
        if self.packing:
            return self.packing.columns(self.stored, start, stop, self._expanded)
        part = self.stored[..., start:stop]
        return part if self._coded is None else codes.decode(part, self._coded).astype("f4")

    def whole(self) -> Array:
        return self.columns(0, self.shape[-1])

    def _expanded(self, data: Array) -> Array:
        return data if self._coded is None else codes.decode_bytes(data, self._coded)
