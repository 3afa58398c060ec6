"""Connectionist temporal classification (Graves et al., 2006).

A sample's states are its labels with a blank before, between and after them. Arrays over the
lattice are indexed by sample, time and state, hold logarithms, and are -inf beyond the lengths.
"""

import numpy as np

from aclnn_emu._ops.old_kit import (
    ALL_FLOATS,
    Arguments,
    Array,
    Bool,
    DType,
    Indices,
    Input,
    Ints,
    Layout,
    Output,
    Shape,
    Value,
    checked,
    dtypes,
    invalid,
    op,
    require_shape,
    same_dtype,
)

_FULL_WIDTH = dtypes("FLOAT DOUBLE")
_SCORE_TYPES = {"A2": ALL_FLOATS, "A3": ALL_FLOATS, "950": ALL_FLOATS, "*": _FULL_WIDTH}
_TARGETS = Indices("targets", dtypes("INT32 INT64 BOOL FLOAT FLOAT16"), ranks=(1, 2))
_STATE_ALIGNMENT = 8  # of logAlphaOut, before the 950
_NARROW_LIMITS = {"classes": 200_000, "samples": 8180, "labels": 1000}  # on A2 and A3


class _Lattice:
    def __init__(
        self, log_probs: Array, targets: Array, times: Shape, lengths: Shape, blank: int
    ) -> None:
        steps, samples, classes = log_probs.shape
        self.times, self.counts = np.array(times), 2 * np.array(lengths) + 1
        is_label = np.arange(max(lengths)) < np.array(lengths)[:, None]
        self.classes = np.full((samples, 2 * max(lengths) + 1), blank)
        if targets.ndim == 1:
            self.classes[:, 1::2][is_label] = checked("targets", targets, classes)
        else:
            padded = np.where(is_label, targets[:, : max(lengths)], blank)
            self.classes[:, 1::2] = checked("targets", padded, classes)
        self.is_running = np.arange(steps) < self.times[:, None]
        is_state = np.arange(self.classes.shape[1]) < self.counts[:, None]
        self.is_inside = self.is_running[:, :, None] & is_state[:, None]
        picked = np.take_along_axis(log_probs.swapaxes(0, 1), self.classes[:, None], 2)
        self.emissions = np.where(self.is_inside, picked, -np.inf)

    def alphas(self) -> Array:
        return _path_sums(self.emissions, self.classes)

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
        return np.where(is_trivial, 0, np.logaddexp(last[rows, self.counts - 1], in_label))


def _path_sums(emissions: Array, classes: Array) -> Array:
    skips = np.where(classes[:, 2:] != classes[:, :-2], 0, -np.inf).astype(emissions.dtype)
    sums = np.full_like(emissions, -np.inf)
    sums[:, 0, :2] = emissions[:, 0, :2]
    for time in range(1, emissions.shape[1]):
        before = sums[:, time - 1]
        arriving = before.copy()
        arriving[:, 1:] = np.logaddexp(arriving[:, 1:], before[:, :-1])
        arriving[:, 2:] = np.logaddexp(arriving[:, 2:], before[:, :-2] + skips)
        sums[:, time] = arriving + emissions[:, time]
    return sums


def _sequences_fit(a: Arguments) -> None:
    steps, classes = a.logProbs.shape[0], a.logProbs.shape[-1]
    a.samples = a.logProbs.shape[1] if a.logProbs.rank == 3 else 1
    a.longest = max(a.targetLengths, default=0)
    if not steps:
        raise invalid(f"logProbs is {a.logProbs}; it must have at least one time step")
    if not 0 <= a.blank < classes:
        raise invalid(f"blank is {a.blank}; it must be one of the {classes} classes")
    for name in ("inputLengths", "targetLengths"):
        if len(a[name]) != a.samples:
            raise invalid(f"{a.name_of(name)} has {len(a[name])} values, for {a.samples} samples")
        if min(a[name], default=0) < 0:
            raise invalid(f"{a.name_of(name)} holds {min(a[name])}; a length cannot be negative")
    if max(a.inputLengths, default=0) > steps:
        raise invalid(f"inputLengths holds {max(a.inputLengths)}, but logProbs has {steps} steps")
    if a.targets.rank == 1:
        require_shape("targets", a.targets, (sum(a.targetLengths),))
    else:
        require_shape("targets", a.targets, (a.samples, max(a.longest, a.targets.shape[1])))


def _within_narrow_limits(a: Arguments) -> None:
    if a.chip.has_buffer_kernels and a.logProbs.dtype in (DType.FLOAT16, DType.BF16):
        sizes = (a.logProbs.shape[-1], a.samples, (a.logAlpha.shape[2] - 1) // 2)
        for (what, limit), size in zip(_NARROW_LIMITS.items(), sizes, strict=True):
            if size > limit:
                allowed = f"allowed for {a.logProbs.dtype} on {a.family}: {limit}"
                raise invalid(f"there are {size} {what}; {allowed}")


def _forward_outputs(a: Arguments) -> None:
    states = 2 * a.longest + 1
    states += 0 if a.chip.has_register_kernels else -states % _STATE_ALIGNMENT
    require_shape("negLogLikelihoodOut", a.negLogLikelihoodOut, a.logProbs.shape[1:-1])
    require_shape("logAlphaOut", a.logAlpha, (a.samples, a.logProbs.shape[0], states))


@op(
    "aclnnCtcLoss",
    "aclnn_ctc_loss.h",
    Input("logProbs", _SCORE_TYPES, ranks=(2, 3)),
    _TARGETS,
    Ints("inputLengths"),
    Ints("targetlengths", alias="targetLengths"),
    Value("blank"),
    Bool("zeroInfinity"),
    Output("negLogLikelihoodOut", _SCORE_TYPES),
    Output("logAlphaOut", _SCORE_TYPES, alias="logAlpha"),
    rules=[
        same_dtype("logProbs", "negLogLikelihoodOut", "logAlpha"),
        _sequences_fit,
        _forward_outputs,
        _within_narrow_limits,
    ],
)
def ctc_loss(
    log_probs: Array,
    targets: Array,
    times: Shape,
    lengths: Shape,
    blank: int,
    zero_infinity: bool,
    *,
    logAlpha: Layout,
) -> tuple[Array, Array]:
    """The CTC loss of each sample, and the forward variables."""
    log_probs = log_probs if log_probs.ndim == 3 else log_probs[:, None]
    lattice = _Lattice(log_probs, targets, times, lengths, blank)
    alphas = lattice.alphas()
    losses = -lattice.log_likelihoods(alphas)
    if zero_infinity:
        losses[np.isinf(losses)] = 0
    padding = [(0, 0), (0, 0), (0, logAlpha.shape[2] - alphas.shape[2])]
    return losses, np.pad(alphas, padding, constant_values=-np.inf)


def _backward_inputs(a: Arguments) -> None:
    for name in ("gradOut", "negLogLikelihood"):
        require_shape(name, a[name], (a.samples,))
    states = max(a.logAlpha.shape[2], 2 * a.longest + 1)
    require_shape("logAlpha", a.logAlpha, (a.samples, a.logProbs.shape[0], states))


@op(
    "aclnnCtcLossBackward",
    "aclnn_ctc_loss_backward.h",
    Input("gradOut", _SCORE_TYPES),
    Input("logProbs", _SCORE_TYPES, ranks=[3]),
    _TARGETS,
    Ints("inputLengths"),
    Ints("targetLengths"),
    Input("negLogLikelihood", _SCORE_TYPES),
    Input("logAlpha", _SCORE_TYPES, ranks=[3]),
    Value("blank"),
    Bool("zeroInfinity"),
    Output("out", _SCORE_TYPES, shape="logProbs"),
    rules=[
        same_dtype("logProbs", "gradOut", "negLogLikelihood", "logAlpha", "out"),
        _sequences_fit,
        _backward_inputs,
        _within_narrow_limits,
    ],
)
def ctc_loss_backward(
    grad: Array,
    log_probs: Array,
    targets: Array,
    times: Shape,
    lengths: Shape,
    losses: Array,
    alphas: Array,
    blank: int,
    zero_infinity: bool,
) -> Array:
    """The gradient of aclnnCtcLoss, taken through a log-softmax, as PyTorch's is."""
    lattice = _Lattice(log_probs, targets, times, lengths, blank)
    alphas = alphas[:, :, : lattice.classes.shape[1]]
    visits = np.exp(alphas + lattice.betas() + losses[:, None, None] - lattice.emissions)
    result: Array = np.exp(log_probs)
    sample, time, state = np.nonzero(lattice.is_inside)
    np.subtract.at(
        result, (time, sample, lattice.classes[sample, state]), visits[lattice.is_inside]
    )
    result *= grad[:, None]
    # The loss alone does not tell, since zeroInfinity has made it 0.
    is_impossible = np.isinf(losses) | np.isinf(lattice.log_likelihoods(alphas))
    result[:, is_impossible] = 0 if zero_infinity else np.nan
    result[~lattice.is_running.T] = 0
    return result
