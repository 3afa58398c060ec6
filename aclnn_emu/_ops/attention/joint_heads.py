"""The heads of a multimodal transformer: an image's and a text's, normalised, joined and rotated.

There are dozens of parameters with regular names, so functions get them all in one mapping.
"""

import enum
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.rotary import Pairing, embedded, embedding_gradient
from aclnn_emu._ops.attention.rotary_limits import WIDEST
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.norm import moments
from aclnn_emu._ops.norm.rms import rms_normalized
from aclnn_emu._ops.strided_views import warn_if_stored_otherwise, warn_if_strided

Arguments = Mapping[str, Any]

_KINDS = ("Query", "Key", "Value")
_NORMED = ("Query", "Key", "AddedQuery", "AddedKey")
_DATA = [*map(str.lower, _KINDS), *(f"encoder{kind}" for kind in _KINDS)]
_JOINED = [f"{name}Output" for name in _DATA[:3]]
_TABLES = ["ropeSin", "ropeCos"]
_PAIRINGS = {1: Pairing.INTERLEAVE, 2: Pairing.HALF}


class Norm(enum.IntEnum):
    NONE = 0
    LAYER = 1
    LAYER_AFFINE = 2
    RMS = 3
    RMS_AFFINE = 4


class Part(NamedTuple):
    """The image's or the text's share of the queries, the keys or the values."""

    name: str
    prefix: str  # of the names of its weight, bias, mean and rstd
    norm: Norm

    @property
    def affine(self) -> list[str]:
        ends = {Norm.LAYER_AFFINE: ["Weight", "Bias"], Norm.RMS_AFFINE: ["Weight"]}
        return [self.prefix + end for end in ends.get(self.norm, [])]

    @property
    def statistics(self) -> list[str]:
        is_layer = self.norm in (Norm.LAYER, Norm.LAYER_AFFINE)
        return [self.prefix + "Mean", self.prefix + "Rstd"] if is_layer else []


def _grad(name: str) -> str:
    return f"grad{name[0].upper()}{name[1:]}"


def _parts(given: Arguments, kind: str) -> Iterator[Part]:
    """Those that are present, in the order in which they are joined."""
    norms = [0, 0] if kind == "Value" else [given["normType"], given["normAddedType"]]
    image = Part(kind.lower(), f"norm{kind}", Norm(norms[0]))
    text = Part(f"encoder{kind}", f"normAdded{kind}", Norm(norms[1]))
    for part in (text, image) if given["concatOrder"] else (image, text):
        if _data(given, part) is not None:
            yield part


def _data(given: Arguments, part: Part) -> Any:
    """The backward operator has no values, but their gradients have their shapes."""
    return given.get(part.name, given.get(_grad(part.name)))


def _require_given(
    given: Arguments,
    names: Sequence[str],
    shape: kit.Shape,
    require: Callable[[TensorInfo, kit.Shape], None] = kit.require_shape,
) -> None:
    for name in names:
        if not given[name]:
            raise invalid(f"{name} is null, but this mode needs it")
        require(given[name], shape)


def _joined_shapes(given: Arguments, limit: Callable[..., int]) -> list[kit.Shape]:
    """`limit` picks the sequence that the tables of angles must not outlast."""
    query: TensorInfo = given["query"]
    batch, _, heads, width = query.shape
    if width not in range(2, WIDEST + 1, 2):
        raise invalid(f"query is {query}; its last size must be even, and 2 to {WIDEST}")
    if not heads:
        raise invalid(f"query is {query}; it needs at least one head")
    lengths = []
    for kind in _KINDS:
        tensors = [_data(given, part) for part in _parts(given, kind)]
        for each in tensors:
            kit.require_shape(each, (batch, each.shape[1], heads, width))
        lengths.append([each.shape[1] for each in tensors])
    if lengths[1] != lengths[2]:
        raise invalid(f"the keys have lengths {lengths[1]}, but the values {lengths[2]}")
    for name in (name for name in _TABLES if given["ropeType"] or given[name]):
        rows = given[name].shape[0] if given[name] else 0
        _require_given(given, [name], (min(rows, limit(map(sum, lengths))), width))
    for name in _of_norms("Weight", "Bias"):
        kit.require_shape(given.get(name), (width,))  # even if it is not used
    return [(batch, heads, sum(each), width) for each in lengths]


def _forward_shapes(given: Arguments, planning: kit.Planning) -> None:
    kit.stop_if_all_empty(*map(given.get, [*_JOINED, *_of_norms("Mean", "Rstd")]))
    for name, shape in zip(_JOINED, _joined_shapes(given, max), strict=True):
        kit.require_room(given[name], shape)
    if given["ropeType"]:  # norm_rope_concat_tiling.cpp counts the rows of ropeSin alone
        kit.require_room(given["ropeCos"], given["ropeSin"].shape)
    for part in (part for kind in _KINDS for part in _parts(given, kind)):
        shape, kept = given[part.name].shape, part.statistics if given["isTraining"] else []
        _require_given(given, part.affine, shape[3:])
        _require_given(given, kept, (*shape[:3], 1), kit.require_room)
    _warn_without_tables(given, planning)


def _warn_without_tables(given: Arguments, planning: kit.Planning) -> None:
    if not given["ropeSin"]:  # norm_rope_concat.h, norm_rope_concat_grad_kernel.h
        message = "ropeSin is null; a card takes the width of what it copies from it, even unused"
        planning.warn_of_product(message)


def _backward_shapes(given: Arguments, planning: kit.Planning) -> None:
    for name, shape in zip(_JOINED, _joined_shapes(given, min), strict=True):
        kit.require_shape(given[_grad(name)], shape)
    kit.require_same_shape(given["ropeSin"], given["ropeCos"])
    batch, _, heads, _ = given["query"].shape
    for each in filter(None, map(given.get, _of_norms("Mean", "Rstd"))):
        kit.require_shape(each, (batch, *each.shape[1:2], heads, 1))  # even if it is not used
    for part in (part for kind in _KINDS for part in _parts(given, kind)):
        shape = _data(given, part).shape
        _require_given(given, [_grad(part.name)], shape)
        _require_given(given, [*part.affine[:1], *map(_grad, part.affine)], shape[3:])
        _require_given(given, part.statistics, (*shape[:3], 1))
    _warn_of_backward(given, planning)


def _warn_of_backward(given: Arguments, planning: kit.Planning) -> None:
    """aclnn_norm_rope_concat_grad.cpp makes no dense copies, and copies out all its results."""
    warn_if_strided(planning, 0, *map(given.get, _BACKWARD_INPUTS))
    warn_if_stored_otherwise(planning, *map(given.get, _BACKWARD_INPUTS))
    _warn_without_tables(given, planning)
    is_affine = given["normType"] == given["normAddedType"] == Norm.LAYER_AFFINE
    if not (is_affine and given["encoderQuery"] and given["encoderKey"]):
        message = "a card fails without encoderQuery and encoderKey, or unless both norms are 2"
        planning.warn_of_product(message)


def _rotate(
    given: Arguments, joined: Array, step: Callable[[Array, Array, Array, int], Array]
) -> None:
    """In place. The tables may end before the sequence does, or after."""
    if given["ropeType"]:
        first = joined[:, :, : len(given["ropeSin"])]
        sin, cos = (given[name][: first.shape[2]] for name in _TABLES)
        first[...] = step(first, cos, sin, _PAIRINGS[given["ropeType"]])


def _forward(given: Arguments) -> dict[str, Array]:
    results: dict[str, Array] = {}
    for kind in _KINDS:
        pieces = []
        for part in _parts(given, kind):
            x = given[part.name]
            weight, bias, *_ = *map(given.get, part.affine), None, None
            if part.statistics:
                x, *statistics = moments.standardize(x, (-1,), given["eps"])
                if given["isTraining"]:
                    results.update(zip(part.statistics, statistics, strict=True))
            elif part.norm:
                x = rms_normalized(x, np.ones(x.shape[3:], x.dtype), given["eps"])[0]
            pieces.append(moments.apply_affine(x, weight, bias))
        joined = results[f"{kind.lower()}Output"] = np.concatenate(pieces, 1).swapaxes(1, 2)
        if kind != "Value":
            _rotate(given, joined, embedded)
    return results


def _backward(given: Arguments) -> dict[str, Array]:
    results = {}
    for kind in _KINDS:
        joined = given[f"grad{kind}Output"].copy()
        if kind != "Value":
            _rotate(given, joined, embedding_gradient)
        rest = joined.swapaxes(1, 2)
        for part in _parts(given, kind):
            x = _data(given, part)
            grad, rest = np.split(rest, [x.shape[1]], 1)
            if part.norm:
                mean, rstd = (given[name] for name in part.statistics)
                standardized = (x - mean) * rstd
                for name, terms in zip(part.affine, (grad * standardized, grad), strict=False):
                    results[_grad(name)] = moments.summed_to(terms, x.shape[3:])
                scaled = grad * given[part.affine[0]] if part.affine else grad
                grad = moments.input_gradient(scaled, standardized, rstd, (-1,))
            results[_grad(part.name)] = grad
    return results


def _declare(
    name: str,
    header: str,
    parameters: Sequence[kit.Parameter],
    check: Callable[[Arguments, kit.Planning], None],
    staged: Callable[[kit.Function], Sequence[kit.Function]],
    body: Callable[[Arguments], dict[str, Array]],
    summary: str,
) -> None:
    names = [each.name for each in parameters]
    tensors = [each for each in parameters if isinstance(each, Input)]

    def run(*values: object) -> list[Array | None]:
        results = body(dict(zip(names, values, strict=True)))
        return [results.get(each.name) for each in tensors if isinstance(each, Output)]

    def shapes(*values: object, planning: kit.Planning) -> None:
        check(dict(zip(names, values, strict=True)), planning)

    one_dtype = kit.same_dtype(*(each.name for each in tensors if each.dtypes == kit.FLOATS))
    op(
        name,
        header,
        *parameters,
        checks=[
            one_dtype,
            kit.plain_format(*(each.name for each in tensors)),
            *staged(kit.given(shapes, *names)),
        ],
        products=kit.SINCE_A2,
        masks=" ".join(each.name for each in tensors if each.optional and type(each) is Input),
        summary=summary,
    )(kit.given(run, *names))


def _tensor(name: str, kind: type[Input] = Input, **options: Any) -> Input:
    """The name tells the dtype and the rank, and whether it may be null."""
    is_statistic = name.endswith(("Mean", "Rstd"))
    rank = 1 if name.endswith(("Weight", "Bias")) else 2 if name.startswith("rope") else 4
    return kind(
        name,
        {DType.FLOAT} if is_statistic else kit.FLOATS,
        ranks=[] if is_statistic or options.get("spare") else [rank],
        optional=any(word in name.lower() for word in ("encoder", "norm", "rope")),
        promotes=kind is Input and not is_statistic,
        const=True,
        **options,
    )


def _of_norms(*ends: str) -> list[str]:
    return [f"norm{part}{end}" for part in _NORMED for end in ends]


def _modes(norms: int) -> list[kit.Value]:
    counts = {"normType": norms, "normAddedType": norms, "ropeType": 3, "concatOrder": 2}
    return [kit.Value(name, choices=range(count)) for name, count in counts.items()]


_BACKWARD_INPUTS = [*map(_grad, _JOINED), "query", "key", "encoderQuery", "encoderKey"]
_BACKWARD_INPUTS += [*_of_norms("Weight", "Mean", "Rstd"), *_TABLES]

_declare(
    "aclnnNormRopeConcat",
    "aclnn_norm_rope_concat.h",
    [
        *map(_tensor, [*_DATA, *_of_norms("Weight", "Bias"), *_TABLES]),
        *_modes(len(Norm)),
        kit.Real("eps"),
        kit.Bool("isTraining"),
        *(_tensor(name, Output, spare=True) for name in [*_JOINED, *_of_norms("Mean", "Rstd")]),
    ],
    _forward_shapes,
    kit.in_tiling,
    _forward,
    "Normalises an image's and a text's heads, joins their sequences, and rotates them.",
)
_declare(
    "aclnnNormRopeConcatBackward",
    "aclnn_norm_rope_concat_grad.h",
    [
        *map(_tensor, _BACKWARD_INPUTS),
        *_modes(Norm.RMS),
        *(_tensor(_grad(name), Output) for name in [*_DATA, *_of_norms("Weight", "Bias")]),
    ],
    _backward_shapes,
    kit.in_kernel,
    _backward,
    "The gradients of aclnnNormRopeConcat, with layer normalisation or none.",
)
