"""Views that the 950 multiplies where they lie, and so does not cast for cubeMathType 2."""

import math

from aclnn_emu._base.products import find_product
from aclnn_emu._ops import kit
from aclnn_emu._ops.cube import EXACT, CubeMath
from aclnn_emu._ops.kit import DType, Shape, TensorInfo
from aclnn_emu._ops.matmul.multiplication import Product

_MAX_SLICE_DEPTH = 1792  # a deeper slice may be copied first, for a kernel that splits k
_ROWS_FIRST, _COLUMNS_FIRST = (1, 0, 2), (2, 0, 1)  # the axes as they lie, outermost first
# The FLOAT elements in half of a core's buffers: for a factor, for a result, for both factors.
_FACTOR_ROOM, _RESULT_ROOM, _STAGING_ROOM = 8192, 32768, 65536
_LEAST_BALANCE = 0.8


def _asks_for_cast(left: TensorInfo, right: TensorInfo, mode: int, chip: kit.Chip) -> bool:
    is_cast = mode == CubeMath.USE_FP16 and left.dtype is right.dtype is DType.FLOAT
    return is_cast and chip.has_register_kernels and not right.packing


def _is_slice(left: TensorInfo) -> bool:
    """Some columns of each matrix, or else a number of its rows that divides 16."""
    (rows, depth), (pitch, step) = left.shape[-2:], left.strides[-2:]
    stored, outermost = math.prod(left.storage_shape), left.strides[0]
    if step != 1 or pitch < depth or min(left.shape) < 2:
        return False
    if left.rank == 2:
        return pitch > depth and not stored % pitch
    is_cut = pitch > depth or (outermost > rows * pitch and not 16 % rows)
    return is_cut and stored == left.shape[0] * outermost and not outermost % pitch


def warn_of_uncast_slice(
    left: TensorInfo, right: TensorInfo, cubeMathType: int, planning: kit.Planning
) -> None:
    """The 950 reads a slice in place, and casts only the weight: matmul_util.cpp."""
    is_plain = left.rank in (2, 3) and right.rank <= 2
    if not (is_plain and _asks_for_cast(left, right, cubeMathType, planning.chip)):
        return
    if right.size and left.shape[-1] <= _MAX_SLICE_DEPTH and _is_slice(left):
        given = f"{left.name} is a slice of a FLOAT tensor"
        planning.warn_of_product(f"{given}; with cubeMathType 2 a card finds no kernel for it")


def _permutation(batch: TensorInfo) -> Shape | None:
    """Of a view that fills its storage, and has the batch as its middle axis there."""
    if min(batch.shape) > 1 and math.prod(batch.storage_shape) == batch.size:
        for order in (_ROWS_FIRST, _COLUMNS_FIRST):
            strides = tuple(batch.strides[axis] for axis in order)
            if strides == kit.row_major(tuple(batch.shape[axis] for axis in order)):
                return order
    return None


def _loads_whole_matrices(count: int, sizes: Shape, cores: int) -> bool:
    """Whether the kernel for many small matrices is chosen. `sizes` are m, k and n."""
    m, k, n = (size + -size % 16 for size in sizes)
    at_once = _STAGING_ROOM // (m * k + k * n)
    if count <= cores or not at_once:
        return False
    is_small = max(m, n) * k <= _FACTOR_ROOM and m * n <= _RESULT_ROOM
    per_round = at_once * cores
    return is_small or count / (count + -count % per_round) >= _LEAST_BALANCE


def _splits_depth(count: int, sizes: Shape, cores: int) -> bool:
    """Whether the kernel for a few deep products is chosen."""
    m, k, n = sizes
    is_deep = max(2048, cores * 64) <= k + -k % 256 and k <= 2_000_000
    return is_deep and count * -(-m // 32) * -(-n // 32) <= cores // 2


def with_permuted_batches(
    product: Product,
    left: TensorInfo,
    right: TensorInfo,
    cubeMathType: int,
    planning: kit.Planning,
) -> Product:
    """Some kernels take a permuted right factor, and others need both so: batch_matmul_util.cpp."""
    is_plain = left.rank == right.rank == 3 and left.shape[0] == right.shape[0] and left.size
    if not (is_plain and _asks_for_cast(left, right, cubeMathType, planning.chip)):
        return product
    orders, card = (_permutation(left), _permutation(right)), find_product(planning.modes.soc)
    if not (orders[1] and card):
        return product
    work = left.shape[0], (*left.shape[1:], right.shape[2]), card.cube_cores
    is_many = _loads_whole_matrices(*work)
    if is_many and not orders[0]:
        given = f"{right.name} is a permuted view of a FLOAT tensor"
        planning.warn_of_product(f"{given}; with cubeMathType 2 a card finds no kernel for it")
    if orders == (_ROWS_FIRST, _COLUMNS_FIRST) and not (is_many or _splits_depth(*work)):
        return product._replace(cube=EXACT)
    return product
