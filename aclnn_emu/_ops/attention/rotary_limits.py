"""The shapes that a card's kernels of rotary position embedding take."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

WIDEST = 1024
_WIDEST_HALVES = 896
_EARLY_WIDTHS = [32, 64, 96, 128]
_HALF, _INTERLEAVE, _QUARTER = range(3)
_FEWEST_CORES, _MOST_CORES, _CORES_OF_310P = 40, 48, 8
_BUFFER_BYTES, _BUFFER_OF_310P = 192 << 10, 256 << 10
_LONGEST_STEP = 65535 * 32  # of one transfer on the 310P, in bytes
_MOST_HEADS = 255
_RUN = 64  # rows


def require_shapes(
    x: TensorInfo, cos: TensorInfo, sin: TensorInfo, out: TensorInfo, mode: int, chip: kit.Chip
) -> None:
    def require(condition: object, message: str) -> None:
        if not condition:
            raise invalid(message)

    modes, widest = 2, _WIDEST_HALVES if mode == _HALF else None
    if chip.has_register_kernels:
        modes, widest = 4, WIDEST
    allowed = range(modes if chip.has_split_cores else 1)
    listed, of_x = ", ".join(map(str, allowed)), f"{x.name} is {x}"
    require(mode in allowed, f"mode is {mode}; allowed on {chip.family}: {listed}")
    has_layout = x.rank == cos.rank and x.rank in (3, 4)
    require(has_layout, f"{of_x} and cos is {cos}; both need 3 dimensions, or both 4")
    require(sin.shape == cos.shape, f"sin is {sin}; it must have the shape of cos, {cos}")
    require(out.shape == x.shape, f"{out.name} is {out}; it must have the shape of {x.name}, {x}")
    width, parts = x.shape[-1], 4 if mode == _QUARTER else 2
    fits = kit.broadcast(cos.shape, x.shape) == x.shape and cos.shape[-1] == width
    require(fits, f"cos is {cos}; it must broadcast to {x.name}, {x}, and have its last size")
    require(width % parts == 0, f"{of_x}; its last size must be a multiple of {parts}")
    require(width <= (widest or width), f"{of_x}; its last size is at most {widest}")
    has_kernel = chip.has_split_cores or width in _EARLY_WIDTHS
    require(has_kernel, f"{of_x}; on {chip.family} its last size is one of {_EARLY_WIDTHS}")


def _rows(tensor: TensorInfo) -> Shape:
    return (1, *tensor.shape)[-4:-1]


def _along(sizes: Shape, *axes: int) -> Shape:
    """The rows of angles that vary along these axes alone."""
    return tuple(size if at in axes else 1 for at, size in enumerate(sizes))


def _require_one_axis(x: TensorInfo, cos: TensorInfo, chip: kit.Chip) -> None:
    """As in rope_interleaved_tiling.cpp and that of the gradient."""
    if _rows(cos) not in [_along(_rows(x), at) for at in range(3)]:
        given = f"{x.name} is {x} and cos is {cos}"
        raise invalid(f"{given}; in mode 1 on {chip.family}, cos has one of the leading sizes")


def require_early_broadcast(
    x: TensorInfo, cos: TensorInfo, mode: int, rotate: TensorInfo | None, chip: kit.Chip
) -> None:
    if chip.has_register_kernels:
        return
    if rotate and x.shape[-1] > _WIDEST_HALVES:
        raise invalid(f"x is {x}; with rotate its last size is at most {_WIDEST_HALVES}")
    if mode == _INTERLEAVE:
        _require_one_axis(x, cos, chip)
        widest = _BUFFER_BYTES // (16 if x.dtype is DType.FLOAT else 22)
        if x.shape[-1] > widest:
            raise invalid(f"x is {x}; in mode 1 on {chip.family} its last size is at most {widest}")
    elif rotate:
        _require_runs_within_batches(x, cos)
    else:
        _require_halves(x, cos, chip)
        _require_few_sharing(x, cos, chip)


def _require_runs_within_batches(x: TensorInfo, cos: TensorInfo) -> None:
    """rotate_matrix.h takes the rows in runs, or in two halves, and no run wraps around in cos."""
    (batch, *inner), rows = _rows(x), _rows(cos)
    if min(batch, *inner) == 1 or rows not in [(1, 1, 1), (1, *inner)]:
        return
    count = math.prod(inner)
    if count % _RUN and (batch > 2 or count > _RUN):
        needed = f"unless the middle sizes multiply to a multiple of {_RUN}"
        raise invalid(f"x is {x} and cos is {cos}; with rotate a card reads beyond cos, {needed}")


def _require_few_sharing(x: TensorInfo, cos: TensorInfo, chip: kit.Chip) -> None:
    """Of the neighbouring rows that have the same angles: rope_rotate_half_tiling.cpp."""
    sizes, rows, given = _rows(x), _rows(cos), f"x is {x} and cos is {cos}"
    if max(rows) == 1:  # only the kernel that loads all of x at once counts three such axes
        most = _MOST_CORES // 2 * _BUFFER_BYTES // 8 if chip.has_split_cores else 0
        if min(sizes) > 1 and x.size > most:
            raise invalid(f"{given}; at this size {chip.family} cannot broadcast along three axes")
    elif not chip.has_split_cores:
        last = max(at for at, size in enumerate(rows) if size > 1)
        most = _LONGEST_STEP // (x.shape[-1] * x.dtype.itemsize) + 1
        if math.prod(sizes[last + 1 :]) > most:
            raise invalid(f"{given}; on {chip.family} at most {most} rows in a run share an angle")


def _require_halves(x: TensorInfo, cos: TensorInfo, chip: kit.Chip) -> None:
    """As in rope_rotate_half_tiling.cpp, which also declines shapes that it would be slow for."""
    (batch, heads, tokens), rows, width = _rows(x), _rows(cos), x.shape[-1]
    given = f"x is {x} and cos is {cos}"
    if rows[0] != batch and min(rows[1:]) > 1:
        raise invalid(f"{given}; {chip.family} cannot broadcast along the first axis alone")
    if min(batch, heads, tokens) == 1 or rows != (1, 1, tokens):
        return
    if width * x.dtype.itemsize % 64 == 0:
        most = 8 * tokens
    else:
        most = -(-tokens // _FEWEST_CORES) // 2 if width < 80 else batch * heads
    if batch * heads > most:
        raise invalid(f"{given}; on {chip.family} the first two sizes multiply to at most {most}")


def require_early_gradient(dy: TensorInfo, cos: TensorInfo, mode: int, chip: kit.Chip) -> None:
    """As in rope_half_grad_tiling.cpp and rope_interleaved_grad_tiling.cpp."""
    if chip.has_register_kernels:
        return
    sizes, given = _rows(dy), f"dy is {dy} and cos is {cos}"
    if mode == _INTERLEAVE:
        _require_one_axis(dy, cos, chip)
        if math.prod(sizes) >= 1000 * math.prod(_rows(cos)):
            raise invalid(f"{given}; in mode 1 on {chip.family}, under 1000 rows share an angle")
        return
    varying: list[Shape] = [(0, 1, 2), (0, 1), (1,), (0,)]
    varying += [(2,)] * (sizes[0] != 1) + [(0, 2)] * (sizes[0] < sizes[2])
    if _rows(cos) not in [_along(sizes, *axes) for axes in varying]:
        raise invalid(f"{given}; {chip.family} has no kernel that broadcasts so")


def require_early_head_count(
    query: TensorInfo, key: TensorInfo, cos: TensorInfo, chip: kit.Chip
) -> None:
    """A token's heads must fit a core's buffer together: apply_rotary_pos_emb_tiling.cpp."""
    if chip.has_register_kernels:
        return
    cores, room = _MOST_CORES, _BUFFER_BYTES
    if not chip.has_split_cores:
        cores, room = _CORES_OF_310P, _BUFFER_OF_310P
    copies, tables = (4, 2) if math.prod(cos.shape[:-1]) <= cores else (5, 4)
    row = cos.shape[-1] * cos.dtype.itemsize
    room -= tables * row
    if cos.dtype is DType.BF16:  # it is widened first
        room, row = room - 4 * row, 2 * row
    most = min(room // (copies * row), _MOST_HEADS)
    if query.shape[-2] + key.shape[-2] > most:
        given = f"{query.name} is {query} and {key.name} is {key}"
        raise invalid(f"{given}; on {chip.family} they have at most {most} heads together")
