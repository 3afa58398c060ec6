"""A matrix, or a batch of them, that is too large to unpack whole: a body reads it in columns."""

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn import codes
from aclnn_emu._nn.launch import Array
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.storage import Packing


class Matrices:
    """What a body gets for a `Weight`. `stored` is the array as it lies in device memory."""

    __slots__ = ("stored", "shape", "packing", "_coded")

    def __init__(
        self,
        stored: Array,
        shape: Shape | None = None,
        packing: Packing | None = None,
        coded: DType | None = None,
    ) -> None:
        if packing and not packing.has_rows:
            stored, packing = packing.read(stored), None
        self.stored = stored
        self.shape: Shape = stored.shape if shape is None else shape
        self.packing = packing
        self._coded = coded

    def __getitem__(self, index: int) -> "Matrices":
        """One of a batch, such as an expert's weight."""
        return Matrices(self.stored[index], self.shape[1:], self.packing, self._coded)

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
