"""Connectionist temporal classification (Graves et al., 2006).

A sample's states are its labels with a blank before, between and after them. Arrays over the
lattice are indexed by sample, time and state, hold logarithms, and are -inf beyond the lengths.
"""

from typing import NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op

_FULL_WIDTH = kit.dtypes("FLOAT DOUBLE")
_SCORE_TYPES = {"A2": kit.ALL_FLOATS, "A3": kit.ALL_FLOATS, "950": kit.ALL_FLOATS, "*": _FULL_WIDTH}
_TARGETS = kit.Indices("targets", kit.dtypes("INT32 INT64 BOOL FLOAT FLOAT16"), ranks=(1, 2))
_STATE_ALIGNMENT = 8  # of logAlphaOut, before the 950
# On A2 and A3. aclnn_ctc_loss.cpp takes axis 1 for the samples, even if it holds the classes.
_V3_LIMITS = {"classes": 200_000, "entries on axis 1 of logProbs": 8180, "labels": 1000}


class _Lattice:
    def __init__(
        self, log_probs: Array, targets: Array, times: Shape, lengths: Shape, blank: int
    ) -> None:
        steps, samples, classes = log_probs.shape
        self.times, self.counts = np.array(times), 2 * np.array(lengths) + 1
        is_label = np.arange(max(lengths)) < np.array(lengths)[:, None]
        self.classes = np.full((samples, 2 * max(lengths) + 1), blank)
        if targets.ndim == 1:
            self.classes[:, 1::2][is_label] = kit.checked("targets", targets, classes)
        else:
            padded = np.where(is_label, targets[:, : max(lengths)], blank)
            self.classes[:, 1::2] = kit.checked("targets", padded, classes)
        self.is_running = np.arange(steps) < self.times[:, None]
        is_state = np.arange(self.classes.shape[1]) < self.counts[:, None]
        self.is_inside = self.is_running[:, :, None] & is_state[:, None]
        picked = np.take_along_axis(log_probs.swapaxes(0, 1), self.classes[:, None], 2)
        self.emissions = np.where(self.is_inside, picked, -np.inf)

    def alphas(self) -> Array:
        return np.where(self.is_inside, _path_sums(self.emissions, self.classes), -np.inf)

    def betas(self) -> Array:
        """The alphas of each sample run backwards. Both orders are their own inverses."""
        samples, steps, states = self.emissions.shape
        rows = np.arange(samples)[:, None]
        times = (self.times[:, None] - 1 - np.arange(steps)) % steps
        order = (self.counts[:, None] - 1 - np.arange(states)) % states
        mirror = rows[:, None], times[:, :, None], order[:, None]
        return np.asarray(_path_sums(self.emissions[mirror], self.classes[rows, order])[mirror])

    def log_likelihoods(self, alphas: Array) -> Array:
        """A path ends in the last label or in the blank after it."""
        rows = np.arange(len(alphas))
        last = alphas[rows, self.times - 1]
        in_label = np.where(self.counts > 1, last[rows, np.maximum(self.counts - 2, 0)], -np.inf)
        is_trivial = (self.times == 0) & (self.counts == 1)
        totals = _nan_if_infinite(np.logaddexp(last[rows, self.counts - 1], in_label))
        return np.where(is_trivial, 0, totals)


def _nan_if_infinite(log_sums: Array) -> Array:
    """The kernels, such as ctc_loss_v2_fp32.h, subtract the greatest term from itself."""
    return np.where(log_sums < np.inf, log_sums, np.nan)


def _path_sums(emissions: Array, classes: Array) -> Array:
    may_skip = classes[:, 2:] != classes[:, :-2]
    sums = np.full_like(emissions, -np.inf)
    sums[:, 0, :2] = emissions[:, 0, :2]
    for time in range(1, emissions.shape[1]):
        before = sums[:, time - 1]
        arriving = before.copy()
        arriving[:, 1:] = np.logaddexp(arriving[:, 1:], before[:, :-1])
        np.logaddexp(arriving[:, 2:], before[:, :-2], out=arriving[:, 2:], where=may_skip)
        sums[:, time] = _nan_if_infinite(arriving) + emissions[:, time]
    return sums


class _Sizes(NamedTuple):
    samples: int
    steps: int
    states: int  # of the longest target


def _sequences_fit(
    logProbs: TensorInfo,
    targets: TensorInfo,
    times: Shape,
    lengths: Shape,
    blank: int,
    planning: kit.Planning,
) -> _Sizes:
    steps, classes = logProbs.shape[0], logProbs.shape[-1]
    samples, longest = logProbs.shape[1] if logProbs.rank == 3 else 1, max(lengths, default=0)
    if not steps:
        raise invalid(f"logProbs is {logProbs}; it must have at least one time step")
    if not 0 <= blank < classes:
        raise invalid(f"blank is {blank}; it must be one of the {classes} classes")
    for name, values in ("inputLengths", times), (planning.name_of("lengths"), lengths):
        if len(values) != samples:
            raise invalid(f"{name} has {len(values)} values, for {samples} samples")
        if min(values, default=0) < 0:
            raise invalid(f"{name} holds {min(values)}; a length cannot be negative")
    if max(times, default=0) > steps:
        raise invalid(f"inputLengths holds {max(times)}, but logProbs has {steps} steps")
    if targets.rank == 1:
        kit.require_shape(targets, (sum(lengths),))
    else:
        kit.require_shape(targets, (samples, max(longest, targets.shape[1])))
    return _Sizes(samples, steps, 2 * longest + 1)


def _uses_v3_kernel(
    logProbs: TensorInfo, targets: TensorInfo, logAlpha: TensorInfo, chip: kit.Chip
) -> bool:
    """That of A2 and A3. Beyond its limits, no other takes FLOAT16 or BF16."""
    if not chip.has_buffer_kernels or logProbs.dtype is DType.DOUBLE:
        return False
    sizes = (logProbs.shape[-1], logProbs.shape[1], (logAlpha.shape[2] - 1) // 2)
    for (what, limit), size in zip(_V3_LIMITS.items(), sizes, strict=True):
        if size > limit:
            if logProbs.dtype is DType.FLOAT:
                return False
            allowed = f"allowed for {logProbs.dtype} on {chip.family}: {limit}"
            raise invalid(f"there are {size} {what}; {allowed}")
    return bool(targets.size)


def _uses_simt_kernel(logProbs: Array, targets: Array, chip: kit.Chip) -> bool:
    """That of the 950. ctc_loss_v2.cpp leaves DOUBLE and empty targets to the AI CPU."""
    return chip.has_simt and logProbs.dtype != np.float64 and bool(targets.size)


def _forward_outputs(
    logProbs: TensorInfo, losses: TensorInfo, logAlpha: TensorInfo, sizes: _Sizes, chip: kit.Chip
) -> None:
    padding = 0 if chip.has_register_kernels else -sizes.states % _STATE_ALIGNMENT
    kit.require_shape(losses, logProbs.shape[1:-1])
    kit.require_shape(logAlpha, (sizes.samples, sizes.steps, sizes.states + padding))


@op(
    "aclnnCtcLoss",
    "aclnn_ctc_loss.h",
    Input("logProbs", _SCORE_TYPES, ranks=(2, 3)),
    _TARGETS,
    kit.Ints("inputLengths", alias="times"),
    kit.Ints("targetlengths", alias="lengths"),
    kit.Value("blank"),
    kit.Bool("zeroInfinity"),
    Output("negLogLikelihoodOut", _SCORE_TYPES, alias="losses"),
    Output("logAlphaOut", _SCORE_TYPES, alias="logAlpha"),
    checks=[
        kit.same_dtype("logProbs", "losses", "logAlpha"),
        kit.provide("sizes", _sequences_fit),
        _forward_outputs,
        kit.provide("is_v3", _uses_v3_kernel),
    ],
    masks="logProbs targets",
)
def ctc_loss(
    logProbs: Array,
    targets: Array,
    times: Shape,
    lengths: Shape,
    blank: int,
    zeroInfinity: bool,
    logAlpha: TensorInfo,
    is_v3: bool,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """The CTC loss of each sample, and the forward variables. The 950 keeps an infinite loss."""
    if is_v3 and 0 in times:  # ctc_loss_v3.h
        launch.warn_of_product("inputLengths holds 0; a card does not write that sample's loss")
    logProbs = logProbs if logProbs.ndim == 3 else logProbs[:, None]
    lattice = _Lattice(logProbs, targets, times, lengths, blank)
    alphas = lattice.alphas()
    losses = -lattice.log_likelihoods(alphas)
    if zeroInfinity and not _uses_simt_kernel(logProbs, targets, chip):  # ctc_loss_v2_fp32.h
        losses[np.isinf(losses)] = 0
    padding = [(0, 0), (0, 0), (0, logAlpha.shape[2] - alphas.shape[2])]
    return losses, np.pad(alphas, padding, constant_values=-np.inf)


def _backward_inputs(
    grad: TensorInfo, losses: TensorInfo, logAlpha: TensorInfo, sizes: _Sizes
) -> None:
    kit.require_shape(grad, (sizes.samples,))
    kit.require_shape(losses, (sizes.samples,))
    kit.require_shape(logAlpha, (sizes.samples, sizes.steps, max(logAlpha.shape[2], sizes.states)))


@op(
    "aclnnCtcLossBackward",
    "aclnn_ctc_loss_backward.h",
    Input("gradOut", _SCORE_TYPES, alias="grad"),
    Input("logProbs", _SCORE_TYPES, ranks=[3]),
    _TARGETS,
    kit.Ints("inputLengths", alias="times"),
    kit.Ints("targetLengths", alias="lengths"),
    Input("negLogLikelihood", _SCORE_TYPES, alias="losses"),
    Input("logAlpha", _SCORE_TYPES, ranks=[3]),
    kit.Value("blank"),
    kit.Bool("zeroInfinity"),
    Output("out", _SCORE_TYPES, shape="logProbs"),
    checks=[
        kit.same_dtype("logProbs", "grad", "losses", "logAlpha", "out"),
        kit.provide("sizes", _sequences_fit),
        _backward_inputs,
        kit.provide("is_v3", _uses_v3_kernel),
    ],
    masks="logProbs targets logAlpha",
)
def ctc_loss_backward(
    grad: Array,
    logProbs: Array,
    targets: Array,
    times: Shape,
    lengths: Shape,
    losses: Array,
    logAlpha: Array,
    blank: int,
    zeroInfinity: bool,
    is_v3: bool,
    chip: kit.Chip,
    launch: kit.Launch,
) -> Array:
    """The gradient of aclnnCtcLoss, taken through a log-softmax, as PyTorch's is."""
    lattice = _Lattice(logProbs, targets, times, lengths, blank)
    alphas = logAlpha[:, :, : lattice.classes.shape[1]]
    visits = np.exp(alphas + lattice.betas() + losses[:, None, None] - lattice.emissions)
    # At the last step, a last label that is the blank replaces the blank: ctc_loss_v2_grad.h.
    last_labels = lattice.classes[np.arange(len(times)), lattice.counts - 2]
    rows = np.flatnonzero((lattice.counts > 1) & (last_labels == blank))
    visits[rows, lattice.times[rows] - 1, lattice.counts[rows] - 1] = 0
    result = np.where(logProbs == -np.inf, np.nan, np.exp(logProbs))  # 0 / 0 in the kernels
    sample, time, state = np.nonzero(lattice.is_inside)
    np.subtract.at(
        result, (time, sample, lattice.classes[sample, state]), visits[lattice.is_inside]
    )
    result *= grad[:, None]
    result[:, ~(losses < np.inf)] = np.nan  # in every class
    if zeroInfinity:  # the loss alone does not tell, since it may have been made 0
        is_impossible = np.isinf(lattice.log_likelihoods(alphas)) & (lattice.times > 0)
        goes_by_loss = is_v3 or _uses_simt_kernel(logProbs, targets, chip)  # ctc_loss_v3_grad.h
        if goes_by_loss and np.isfinite(losses[is_impossible]).any():
            given = "negLogLikelihood is finite for a sample that has no alignment"
            launch.warn_of_product(f"{given}; a card zeroes its gradient only if that is infinite")
        result[:, is_impossible | (losses == np.inf)] = 0
    if is_v3 and not any(lengths):
        launch.warn_of_product("targetLengths holds only 0; a card then writes no gradient")
    result[~lattice.is_running.T] = 0
    return result
