"""How boxes overlap. Inside, a box is its two corners, with the coordinates on the first axis."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op

_TYPES = kit.dtypes("FLOAT FLOAT16")
_CIOU_MULTIPLE = 1024
_CIOU_EPSILON = 1e-9  # the vendor's kernel is not public; op-plugin's tests expect this
_MOST_SELECTED = 700
_TRUE_BOXES_PER_CORE = 64


class _Boxes(NamedTuple):
    low: Array
    high: Array

    @staticmethod
    def of(rows: Array, is_centred: bool = False) -> "_Boxes":
        first, second = rows[:2], rows[2:]
        return (
            _Boxes(first - second / 2, first + second / 2) if is_centred else _Boxes(first, second)
        )

    @property
    def sides(self) -> Array:
        sides: Array = self.high - self.low
        return sides

    def ratio(self, truth: "_Boxes", mode: str, margin: float = 0, guard: float = 0) -> Array:
        """The shared area over the union, or over that of `truth`. `margin` widens each side."""
        common = _Boxes(np.maximum(self.low, truth.low), np.minimum(self.high, truth.high))
        shared = np.maximum(common.sides + margin, 0).prod(0)
        whole = (truth.sides + margin).prod(0)
        if mode == "iou":
            whole = whole + (self.sides + margin).prod(0) - shared
        result: Array = shared / (whole + guard)
        return result


def _check_mode(mode: str | None) -> None:
    if mode not in ("iou", "iof"):
        raise invalid(f"mode is {mode!r}; allowed: iou, iof")


def _check_pairs(
    boxes: TensorInfo, truth: TensorInfo, eps: float, aligned: bool, overlap: TensorInfo
) -> None:
    if eps < 0:
        raise invalid(f"eps is {eps:g}; it cannot be negative")
    count = boxes.shape[0]
    kit.require_shape(boxes, (count, 4))
    kit.require_shape(truth, (count if aligned else truth.shape[0], 4))
    if aligned:
        kit.require_shape(overlap, (overlap.shape[0], 1))
    kit.stop_if_empty(boxes, truth)
    kit.require_result_shape(overlap, (count, 1 if aligned else truth.shape[0]))


@op(
    "aclnnIou",
    "aclnn_iou.h",
    Input("bBoxes", kit.FLOATS, ranks=[2], formats="ND", alias="boxes"),
    Input("gtBoxes", ranks=[2], formats="ND", alias="truth"),
    kit.Text("mode"),
    kit.Real("eps", "float"),
    kit.Bool("aligned"),
    Output("overlap", ranks=[2], formats="ND"),
    checks=[kit.same_dtype("boxes", "truth", "overlap"), _check_mode, _check_pairs],
    products=kit.SINCE_A2_AND_310P,
)
def iou(
    boxes: Array, truth: Array, mode: str, eps: float, aligned: bool, launch: kit.Launch
) -> Array:
    """Intersection over union, or over the true box, of all pairs or of aligned ones."""
    product = launch.machine.product
    most = _TRUE_BOXES_PER_CORE * product.vector_cores
    if len(truth) > most and not aligned and product.chip.has_split_cores:
        # A core does not store the first results of its second tile: iou_v2_common.h
        given = f"gtBoxes has {len(truth)} boxes"
        launch.warn_of_product(f"{given}; with over {most}, this product loses some results")
    others = truth.T[:, :, None] if aligned else truth.T[:, None]
    return _Boxes.of(boxes.T[:, :, None]).ratio(_Boxes.of(others), mode, margin=eps)


def _check_columns(
    *outputs: TensorInfo, boxes: TensorInfo, truth: TensorInfo, isCross: bool
) -> None:
    count = boxes.shape[1]
    if isCross or count % _CIOU_MULTIPLE:
        given = f"isCross is {isCross} and bBoxes is {boxes}"
        raise invalid(f"{given}; allowed: False, and a multiple of {_CIOU_MULTIPLE} boxes")
    for each in (boxes, truth):
        kit.require_shape(each, (4, count))
    for each in outputs:
        kit.require_shape(each, (1, count))


@op(
    "aclnnCIoU",
    "aclnn_ciou.h",
    Input("bBoxes", _TYPES, ranks=[2], formats="ND", alias="boxes"),
    Input("gtBoxes", formats="ND", alias="truth"),
    kit.Bool("trans"),
    kit.Bool("isCross"),
    kit.Text("mode"),
    Output("overlap", formats="ND"),
    Output("atanSub", formats="ND"),
    checks=[
        kit.only_on("950", status=kit.Status.RUNTIME_ERROR),
        kit.same_dtype("boxes", "truth", "overlap", "atanSub"),
        _check_mode,
        kit.given(_check_columns, "overlap", "atanSub"),
    ],
    products="950",
)
def complete_iou(boxes: Array, truth: Array, trans: bool, mode: str) -> tuple[Array, Array]:
    """IoU less the penalties for distance and aspect, and the difference of the aspects' angles."""
    own, true = _Boxes.of(boxes, trans), _Boxes.of(truth, trans)
    ratio = own.ratio(true, mode, guard=_CIOU_EPSILON)
    hull = _Boxes(np.minimum(own.low, true.low), np.maximum(own.high, true.high))
    distance = np.square((own.low + own.high - true.low - true.high) / 2).sum(0)
    angles = [np.arctan(each.sides[0] / (each.sides[1] + _CIOU_EPSILON)) for each in (own, true)]
    turn = angles[1] - angles[0]
    aspect = np.square(turn * (2 / np.pi))
    penalty = distance / (np.square(hull.sides).sum(0) + _CIOU_EPSILON)
    penalty += np.square(aspect) / (1 - ratio + aspect + _CIOU_EPSILON)
    return (ratio - penalty)[None], turn[None]


def _check_limits(most: Shape, overlaps: tuple[float, ...]) -> None:
    if most[:1] > (_MOST_SELECTED,):
        raise invalid(f"maxOutputBoxesPerClass is {most[0]}; at most {_MOST_SELECTED} are allowed")
    if not overlaps:
        raise kit.Failure(kit.Status.PARAM_NULLPTR, "iouThreshold has no values")
    if overlaps[0] < 0 or overlaps[0] > 1:
        raise invalid(f"iouThreshold is {overlaps[0]:g}; allowed: 0 to 1")


def _check_scores(boxes: TensorInfo, scores: TensorInfo) -> None:
    kit.require_same_dtype(boxes, scores)
    kit.require_shape(boxes, (scores.shape[0], scores.shape[2], 4))


def _check_selection(out: TensorInfo) -> None:
    if (
        out.dtype is not DType.INT64
    ):  # which the vendor's tests pass, though its page has no word of it
        kit.require_result_dtype(out, DType.INT32)
    kit.require_result_shape(out, (*out.shape[:1], 3))


def _survivors(boxes: _Boxes, order: Array, most: int, overlap: float) -> list[int]:
    chosen: list[int] = []
    while order.size and len(chosen) < most:
        chosen.append(order[0])
        best, rest = (_Boxes(boxes.low[:, at], boxes.high[:, at]) for at in (order[:1], order[1:]))
        order = order[1:][~(best.ratio(rest, "iou") > overlap)]
    return chosen


@op(
    "aclnnNonMaxSuppression",
    "aclnn_non_max_suppression.h",
    Input("boxes", _TYPES, formats="ND"),
    Input("scores", _TYPES, ranks=[3], formats="ND"),
    kit.Ints("maxOutputBoxesPerClass", const=False, alias="most"),
    kit.Floats("iouThreshold", const=False, alias="overlaps"),
    kit.Floats("scoreThreshold", const=False, alias="floors"),
    kit.Value("centerPointBox", "int32_t", choices=(0, 1)),
    Output("selectedIndices", formats="ND", alias="out"),
    checks=[
        _check_limits,
        _check_scores,
        kit.only_on("310P", status=kit.Status.RUNTIME_ERROR),
        _check_selection,
    ],
    products="310P",
)
def non_max_suppression(
    boxes: Array,
    scores: Array,
    most: Shape,
    overlaps: tuple[float, ...],
    floors: tuple[float, ...],
    centerPointBox: int,
    out: TensorInfo,
) -> Array:
    """As in ONNX: rows of batch, class and box, the best of each class first; then rows of -1."""
    rows = []
    for batch, kind in np.ndindex(scores.shape[:2]):
        order = np.argsort(-scores[batch, kind], kind="stable")
        order = order[scores[batch, kind, order] > floors[0]] if floors else order
        candidates = _Boxes.of(boxes[batch].T, bool(centerPointBox))
        chosen = _survivors(candidates, order, most[0] if most else 0, overlaps[0])
        rows += [(batch, kind, box) for box in chosen]
    if len(rows) > out.shape[0]:
        raise kit.device_error(f"{len(rows)} boxes are selected, but selectedIndices is {out}")
    return np.array(rows + [(-1, -1, -1)] * (out.shape[0] - len(rows)))
