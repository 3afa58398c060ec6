"""How a weight lies in memory. Importing this loads no kernel."""

from typing import NamedTuple

from aclnn_emu._base.dtypes import DType

Shape = tuple[int, ...]


class Lines(NamedTuple):
    """Matrices whose rows or columns are dense, whole or in strips; see `struct weight`."""

    dtype: DType
    shape: Shape
    strides: Shape  # in bytes: of the batch, of the strips if there are any, and of the lines
    are_columns: bool
    strip_width: int = 0
