import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor, call, expect

aten = torch.ops.aten
FORMATS = {"NCHW": 0, "ND": 2}
WARNS = ("operator.unspecified",)
REDUCTIONS = ("none", "mean", "sum")
UNTOUCHED = torch.ones((), dtype=torch.double)  # what an output holds before the call
PAIRS = [(T(3, 4), T(3, 4)), (T(3, 1), T(4)), (T(), T()), (T(0, 4), T(4))]


def each_reduction(inputs, *after):
    return [(*case, reduction, *after) for case in inputs for reduction in range(3)]


def with_gradients(inputs, *after):
    return [
        (T() if reduction else T(*case[0].shape), *case, reduction, *after)
        for case in inputs
        for reduction in range(3)
    ]


def unit(*shape):
    return T(*shape, low=0.05, high=0.95)


def labels(*shape, classes=4, dtype="INT64"):
    return T(*shape, dtype=dtype, low=0, high=classes)


def broadcasting(loss):
    return lambda x, y, *rest: loss(*torch.broadcast_tensors(x, y), *rest)


def mse_loss_out(x, y, reduction):
    losses = broadcasting(aten.mse_loss)(x, y, 0)
    return (losses, losses.mean(0), losses.sum(0))[reduction]


def kl_div(x, y, reduction, log_target):
    losses = aten.kl_div(x, y, 0, log_target=log_target)
    return (
        losses.sum() / len(losses)
        if reduction == 3
        else aten.kl_div(x, y, reduction, log_target=log_target)
    )


def nll_loss(forward):
    def function(x, target, weight, reduction, ignored):
        loss, total = forward(x, target.long(), weight, reduction, ignored)
        return loss, total if reduction else UNTOUCHED

    return function


def nll_loss_backward(backward):
    return lambda grad, x, target, *rest: backward(grad, x, target.long(), *rest)


def softmax_cross_entropy(x, probabilities):
    probabilities = probabilities.expand(x.shape)
    return F.cross_entropy(x, probabilities, reduction="none"), x.softmax(1) - probabilities


def cross_entropy(x, target, weight, reduction, ignored, smoothing, zloss_scale, return_zloss):
    options = {"ignore_index": ignored, "label_smoothing": smoothing}
    loss = F.cross_entropy(x, target.long(), weight, reduction=reduction or "mean", **options)
    return loss.flatten(), x.log_softmax(1), UNTOUCHED, UNTOUCHED


def ctc_loss(alignment, zeroes=False):
    def function(log_probs, targets, times, lengths, blank, zero_infinity):
        batched = log_probs if log_probs.ndim == 3 else log_probs[:, None]
        losses, alphas = aten._ctc_loss(batched, targets.long(), times, lengths, blank)
        alphas = F.pad(alphas, (0, -alphas.shape[2] % alignment))
        for sample, (time, length) in enumerate(zip(times, lengths, strict=True)):
            # PyTorch leaves these uninitialised.
            alphas[sample, time:] = alphas[sample, :, 2 * length + 1 :] = -torch.inf
        losses = losses.nan_to_num(posinf=0) if zero_infinity and zeroes else losses
        return losses.reshape(log_probs.shape[1:-1]), alphas

    return function


def ctc_gradient_case(targets, times, lengths, blank, zero_infinity, *, masked=(), zeroes=False):
    scores = torch.randn(6, len(times), 4, generator=torch.Generator().manual_seed(0))
    scores[..., list(masked)] = -torch.inf
    log_probs, targets = scores.double().log_softmax(2), torch.tensor(targets)
    losses, alphas = ctc_loss(1, zeroes)(log_probs, targets, times, lengths, blank, zero_infinity)
    log_probs, losses, alphas = (T(values=each.numpy()) for each in (log_probs, losses, alphas))
    targets = T(dtype="INT64", values=targets.numpy())
    return T(len(times)), log_probs, targets, times, lengths, losses, alphas, blank, zero_infinity


EDGES = (T(edges=0), T(edges=1), 0)
SAME_SHAPES = [PAIRS[0], PAIRS[2]]
CERTAIN = (T(4, values=[0, 0, 1, 1]), T(4, values=[0, 1, 0, 1]))

test_elementwise = differential(
    oracle("aclnnMseLoss", broadcasting(aten.mse_loss), *each_reduction(PAIRS), EDGES),
    oracle("aclnnMseLossOut", mse_loss_out, *each_reduction(PAIRS[:3])),
    oracle(
        "aclnnMseLossBackward",
        aten.mse_loss_backward,
        *with_gradients([*SAME_SHAPES, (T(3, 4), T(4))]),
    ),
    oracle(
        "aclnnL1Loss",
        broadcasting(aten.l1_loss),
        *each_reduction(PAIRS),
        EDGES,
        dtypes="FLOAT FLOAT16 BF16",
    ),
    oracle(
        "aclnnSmoothL1Loss",
        broadcasting(aten.smooth_l1_loss),
        *each_reduction(PAIRS, 1.5),
        (*EDGES, 0.5),
        (*PAIRS[0], 1, 0.0),
    ),
    oracle(
        "aclnnSmoothL1LossBackward",
        aten.smooth_l1_loss_backward,
        *with_gradients([*SAME_SHAPES, (T(3, 4), T(4))], 1.5),
        (T(), *PAIRS[0], 2, 0.0),
    ),
    oracle("aclnnSoftMarginLoss", broadcasting(aten.soft_margin_loss), *each_reduction(PAIRS)),
    oracle(
        "aclnnSoftMarginLossBackward",
        aten.soft_margin_loss_backward,
        *with_gradients(SAME_SHAPES),
        (T(2), T(values=[-1000, 1]), T(values=[1, 1]), 0),
    ),
    oracle(
        "aclnnKlDiv",
        kl_div,
        *[(T(3, 4), unit(4), reduction, log) for reduction in range(4) for log in (False, True)],
        *[(T(*shape), T(*shape), 3, False) for shape in ((0, 2), (2, 0))],
        (T(3), T(values=[0, -1, 1]), 0, False),
    ),
    oracle(
        "aclnnBinaryCrossEntropy",
        aten.binary_cross_entropy,
        *each_reduction([(unit(3, 4), unit(3, 4), T(3, 4)), (*CERTAIN, None), (T(0), T(0), None)]),
    ),
    oracle(
        "aclnnBinaryCrossEntropyBackward",
        aten.binary_cross_entropy_backward,
        *with_gradients([(unit(3, 4), unit(3, 4), T(4)), (*CERTAIN, None)]),
    ),
    oracle(
        "aclnnBinaryCrossEntropyWithLogits",
        aten.binary_cross_entropy_with_logits,
        *each_reduction(
            [
                (T(3, 4), unit(3, 4), T(3, 1), unit(4)),
                (T(3, 4, low=-200, high=200), unit(3, 4), None, None),
                (T(0), T(0), None, None),
                (T(values=[-np.inf, np.inf, -np.inf]), T(values=[0.5, 0.5, 1]), None, None),
            ]
        ),
    ),
)

ROWS = [
    (T(9, 4), labels(9), unit(4)),
    (T(9, 4), labels(9, dtype="UINT8"), unit(4)),
    (T(4), T(dtype="INT32", values=2), unit(4)),
    (T(2, 4), T(dtype="INT64", values=[1, 1]), unit(4)),
    (T(0, 4), labels(0), unit(4)),
]
PIXELS = [(T(2, 4, 3, 5), labels(2, 3, 5), unit(4))]
TOTAL_WEIGHT = T(low=1, high=2)
PADDED = T(dtype="INT64", values=[[1, 1, 2], [3, 2, 99], [2, 2, 2], [0, 0, 0]])
SEQUENCES = [
    (T(6, 4, 4, high=0), PADDED, [6, 5, 4, 3], [3, 2, 3, 0], 0, False),
    (T(6, 4, 4, high=0), PADDED, [6, 5, 4, 0], [3, 2, 3, 0], 0, True),
    (T(5, 2, 3, high=0), T(dtype="INT32", values=[0, 1, 0]), [5, 2], [2, 1], 2, False),
    (T(5, 3, high=0), T(dtype="FLOAT", values=[2, 1]), [5], [2], 0, False),
]

test_of_classes = differential(
    oracle("aclnnNLLLoss", nll_loss(aten.nll_loss_forward), *each_reduction(ROWS, 1)),
    oracle("aclnnNLLLoss2d", nll_loss(aten.nll_loss2d_forward), *each_reduction(PIXELS, 1)),
    oracle(
        "aclnnNLLLossBackward",
        nll_loss_backward(aten.nll_loss_backward),
        (T(9), *ROWS[0], 0, 1, TOTAL_WEIGHT),
        (T(), *ROWS[1], 1, -100, TOTAL_WEIGHT),
        (T(1), *ROWS[0], 2, 3, TOTAL_WEIGHT),
        (T(), *ROWS[2], 0, 1, TOTAL_WEIGHT),
    ),
    oracle(
        "aclnnNLLLoss2dBackward",
        nll_loss_backward(aten.nll_loss2d_backward),
        (T(2, 3, 5), *PIXELS[0], 0, 1, TOTAL_WEIGHT),
        (T(), *PIXELS[0], 1, 2, TOTAL_WEIGHT),
        (T(), *PIXELS[0], 2, -100, TOTAL_WEIGHT),
    ),
    oracle(
        "aclnnSoftmaxCrossEntropyWithLogits",
        softmax_cross_entropy,
        (T(3, 4), unit(3, 4)),
        (T(3, 4, low=500, high=510), unit(1, 4)),
    ),
    oracle(
        "aclnnCrossEntropyLoss",
        cross_entropy,
        *[(*ROWS[0], name, 1, 0.25, 0.0, False) for name in REDUCTIONS],
        (T(9, 4), labels(9, dtype="INT32"), None, None, -100, 0.0, 0.5, True),
    ),
    oracle(  # the A2 takes a column of targets, and logProbOut may have any shape
        "aclnnCrossEntropyLoss",
        lambda x, target, *rest: [
            each if each is UNTOUCHED else each.flatten()
            for each in cross_entropy(x, target.flatten(), *rest)
        ],
        (T(9, 4), labels(9, 1), None, "none", -100, 0.0, 0.0, False),
        soc="A2",
    ),
    oracle(
        "aclnnMultilabelMarginLoss",
        lambda x, target, reduction: aten.multilabel_margin_loss_forward(
            x, target.long(), reduction
        ),
        *each_reduction(
            [
                (T(3, 4), T(dtype="INT64", values=[[3, 0, -1, 1], [-1, 2, 2, 2], [1, 1, 2, 0]])),
                (T(4), T(dtype="INT32", values=[2, -1, 0, 0])),
                (T(values=[1, np.nan, 2]), T(dtype="INT32", values=[0, -1, 0])),
            ]
        ),
    ),
    oracle("aclnnCtcLoss", ctc_loss(1), *SEQUENCES, skip="DOUBLE"),
    oracle("aclnnCtcLoss", ctc_loss(1, zeroes=True), *SEQUENCES, dtypes="DOUBLE"),
    oracle(
        "aclnnCtcLossBackward",
        aten._ctc_loss_backward,
        ctc_gradient_case([[1, 1, 2], [3, 2, 0], [0, 0, 0]], [6, 4, 3], [3, 2, 0], 0, False),
        ctc_gradient_case([0, 1, 2, 2, 2], [5, 4], [2, 3], 3, True),
        ctc_gradient_case([0, 1, 2, 2, 2], [5, 4], [2, 3], 3, False),
        ctc_gradient_case([1, 2], [5], [2], 0, False, masked=[3]),
        ctc_gradient_case([[1, 0], [0, 2]], [5, 6], [2, 2], 0, False),  # blanks as labels
    ),
)

VOCABULARY = T(2, 2048), T(dtype="INT64", values=[7, -100]), None, "mean", -100, 0.0, 0.0, False
FEWER_CLASSES = T(2, 1344), *VOCABULARY[1:]

test_other_modes = differential(
    oracle("aclnnCtcLoss", ctc_loss(8, zeroes=True), SEQUENCES[0], soc="A2"),
    oracle("aclnnCtcLoss", ctc_loss(8, zeroes=True), SEQUENCES[1], soc="A2", warns=WARNS),
    *[
        oracle(  # a loss that is zeroed no longer tells the kernel which gradient to zero
            "aclnnCtcLossBackward",
            lambda grad, log_probs, *_: torch.zeros_like(log_probs),
            ctc_gradient_case([2, 2, 2], [4], [3], 3, True, zeroes=True),
            warns=WARNS,
            **options,
        )
        for options in ({"soc": "A2"}, {"skip": "DOUBLE"})
    ],
    oracle(
        "aclnnCtcLossBackward",
        aten._ctc_loss_backward,
        ctc_gradient_case([[1, 2]], [4], [0], 0, False),
        soc="A2",
        warns=WARNS,
    ),
    oracle("aclnnCrossEntropyLoss", cross_entropy, VOCABULARY, warns=WARNS),
    oracle("aclnnCrossEntropyLoss", cross_entropy, VOCABULARY, soc="A2"),
    oracle("aclnnCrossEntropyLoss", cross_entropy, FEWER_CLASSES, dtypes="BF16", warns=WARNS),
    oracle("aclnnCrossEntropyLoss", cross_entropy, FEWER_CLASSES, dtypes="FLOAT"),
    oracle(
        "aclnnBinaryCrossEntropy",
        aten.binary_cross_entropy,
        (unit(3, 4), unit(3, 4), T(4), 1),
        soc="A2",
    ),
    oracle(
        "aclnnL1Loss",
        lambda x, y, reduction: (x - y).abs().sum() if reduction else (x - y).abs(),
        (*PAIRS[1], 0),
        (*PAIRS[1], 2),
        dtypes="INT64",
    ),
)


def overflowing(name, function, *case, soc="950", count=1):
    """The kernel's FLOAT16 overflows before the result is cast to a FLOAT output."""
    return oracle(name, function, case, dtypes="FLOAT16", outputs=("FLOAT",) * count, soc=soc)


def in_half(function):
    return lambda *arguments: function(*arguments).half()


FAR, LARGE = (T(2, values=[300, 0]), T(2, values=[0, 0])), T(2, values=[4e4, 4e4])
LABELLED = T(2, 1, values=[-4e4, -4e4]), T(2, dtype="INT64", values=[0, 0]), T(1, values=[2])

test_kernel_dtypes = differential(
    overflowing("aclnnMseLoss", in_half(aten.mse_loss), *FAR, 2),
    overflowing("aclnnMseLossOut", lambda x, y, _: (x - y).square().half().mean(0), *FAR, 1),
    overflowing("aclnnMseLossBackward", in_half(aten.mse_loss_backward), LARGE, *FAR, 0),
    overflowing(
        "aclnnSoftMarginLoss",
        in_half(lambda x, y, _: F.softplus(-x * y).sum()),
        LARGE,
        T(2, values=[-1, -1]),
        2,
    ),
    overflowing(
        "aclnnSoftMarginLossBackward",
        in_half(aten.soft_margin_loss_backward),
        *(LARGE, FAR[1], FAR[0], 0),
    ),
    overflowing(
        "aclnnKlDivBackward",
        in_half(lambda grad, x, y, *_: -grad * y),
        LARGE,
        FAR[1],
        FAR[0],
        0,
        False,
    ),
    overflowing(
        "aclnnNLLLoss",
        lambda *arguments: [each.half() for each in aten.nll_loss_forward(*arguments)],
        *(*LABELLED, 2, -100),
        count=2,
    ),
    overflowing(  # A2 widens first, and so does not overflow
        "aclnnNLLLossBackward",
        aten.nll_loss_backward,
        *(LARGE, *LABELLED, 0, -100, T(values=1.0)),
        soc="A2",
    ),
)

TIED = T(3, values=[2, 2, 2]), T(3, values=[1, 0, -1]), T(3, values=[0, 0, 0])
IGNORED = T(4), T(dtype="INT64", values=1), unit(4), 1, 1
BEYOND_MINUS_TWO = T(values=[0] * 4), T(dtype="INT64", values=[0, -2, 2, -1]), 2


def by_hand(*results):
    return lambda *_: [torch.tensor(each, dtype=torch.double) for each in results]


test_corners_of_the_kernels = differential(
    oracle("aclnnSmoothL1LossBackward", by_hand([2, torch.nan, -2]), (*TIED, 0, 0.0)),
    oracle("aclnnSmoothL1LossBackward", by_hand([2, 0, -2]), (T(values=2.0), *TIED[1:], 2, 0.0)),
    oracle("aclnnNLLLoss", by_hand(0, 0), IGNORED),
    oracle("aclnnNLLLoss", aten.nll_loss_forward, IGNORED, soc="A2"),
    oracle(
        "aclnnNLLLossBackward",
        by_hand([0, -6]),
        (T(values=2.0), T(2), T(dtype="INT64", values=[1, 0]), T(values=[1, 3]), 2, -1, T()),
    ),
    oracle("aclnnMultilabelMarginLoss", by_hand(1, [1, 0, 1, 0]), BEYOND_MINUS_TWO),
    oracle("aclnnMultilabelMarginLoss", by_hand(0.75, [1, 0, 0, 0]), BEYOND_MINUS_TWO, soc="A2"),
)


@pytest.mark.parametrize(
    "soc, place, name, rules",
    [("950", 31, "ND", WARNS), ("950", 32, "ND", ()), ("950", 0, "NCHW", ()), ("A2", 0, "ND", ())],
    ids=str,
)
def test_the_950_cannot_add_to_an_infinite_square(soc, place, name, rules):
    x, loss = np.zeros((1, 1, 2, 32)), Tensor("FLOAT", shape=())
    x.flat[place] = 1e30
    inputs = (Tensor("FLOAT", each, form=FORMATS[name]) for each in (x, 0 * x))
    call("aclnnMseLoss", *inputs, 1, loss, soc=soc, rules=rules)
    assert loss.values == np.inf


@pytest.mark.parametrize(
    "soc, formats, rules",
    [
        ("A2", "NCHW NCHW ND", WARNS),
        ("A2", "NCHW ND NCHW", WARNS),
        ("A2", "NCHW NCHW NCHW", ()),
        ("A2", "ND ND NCHW", ()),
        ("950", "NCHW NCHW ND", ()),
    ],
    ids=str,
)
def test_smooth_l1_puts_only_images_into_blocks(soc, formats, rules):
    x, y, out = (
        Tensor("FLOAT", np.full((1, 2, 2, 2), value), form=FORMATS[name])
        for value, name in zip((3, 1, 0), formats.split(), strict=True)
    )
    call("aclnnSmoothL1Loss", x, y, 0, 1.0, out, soc=soc, rules=rules)
    assert (out.values == 1.5).all()


def test_the_950_does_not_divide_by_a_tiny_beta():
    inputs = Tensor("FLOAT", 2), Tensor("FLOAT", [0, 2**-24]), Tensor("FLOAT", [0, 0]), 2, 2**-24
    expect("aclnnSmoothL1LossBackward", inputs, ("FLOAT", [np.nan, 2]))


@pytest.mark.parametrize("soc, expected", [("950", 0), ("A2", np.exp(-20))])
def test_the_950_loses_tiny_margin_losses(soc, expected):
    loss = Tensor("FLOAT", shape=())
    call("aclnnSoftMarginLoss", Tensor("FLOAT", 20), Tensor("FLOAT", 1), 0, loss, soc=soc)
    assert loss.values == pytest.approx(expected, rel=1e-5, abs=0)


def test_a_scaled_gradient_does_not_overflow_with_the_odds():
    inputs = Tensor("FLOAT", 65536), Tensor("FLOAT", -80), Tensor("FLOAT", 1), 0
    expect("aclnnSoftMarginLossBackward", inputs, ("FLOAT", -65536))


@pytest.mark.parametrize("target, expected", [([], np.nan), (1, -2)], ids=str)
def test_the_batch_mean_of_a_scalar_divergence(target, expected):
    inputs = Tensor("FLOAT", 2), Tensor("FLOAT", target), 3, False
    expect("aclnnKlDiv", inputs, ("FLOAT", expected))


def test_the_950_does_not_divide_the_loss_of_a_single_sample():
    inputs = Tensor("FLOAT", [-3]), Tensor("INT64", 0), Tensor("FLOAT", [np.inf]), 1, -100
    expect("aclnnNLLLoss", inputs, ("FLOAT", 3), ("FLOAT", np.inf))


@pytest.mark.parametrize("soc, expected", [("A2", 0), ("950", np.log(2))])
def test_huge_scores_absorb_the_logarithm_of_their_sum_on_a2(soc, expected):
    loss, *others = (Tensor("FLOAT", shape=(2,)) for _ in range(4))
    inputs = Tensor("FLOAT", [[-1e9, -1e9]]), Tensor("INT64", [0]), None, "sum", -100, 0, 0, False
    call("aclnnCrossEntropyLoss", *inputs, loss, *others, soc=soc)
    assert loss.values[0] == pytest.approx(expected)


@pytest.mark.parametrize("soc, rules", [("A2", WARNS), ("950", ())])
def test_a2_gives_no_loss_for_an_empty_batch(soc, rules):
    inputs = Tensor("FLOAT", shape=(0, 2)), Tensor("INT64", shape=(0,)), None, "sum", -100
    outputs = [Tensor("FLOAT", shape=(1,)) for _ in range(4)]
    call("aclnnCrossEntropyLoss", *inputs, 0, 0, False, *outputs, soc=soc, rules=rules)
    assert outputs[0].values == 0


@pytest.mark.parametrize(
    "soc, row, rules", [("950", 0, WARNS), ("950", 1, ()), ("A2", 0, ())], ids=str
)
def test_the_950_cannot_add_to_an_infinite_margin_loss(soc, row, rules):
    scores, loss = np.zeros((2, 2)), Tensor("FLOAT", shape=())
    scores[row, 1] = np.inf
    inputs = Tensor("FLOAT", scores), Tensor("INT64", [[0, -1], [0, -1]]), 2
    outputs = loss, Tensor("FLOAT", shape=(2, 2))
    call("aclnnMultilabelMarginLoss", *inputs, *outputs, soc=soc, rules=rules)
    assert loss.values == np.inf


def test_complex_weights_count_with_their_real_parts():
    inputs = Tensor("FLOAT", [-200]), Tensor("FLOAT", [1]), Tensor("COMPLEX64", [2 + 3j]), None, 0
    expect("aclnnBinaryCrossEntropyWithLogits", inputs, ("FLOAT", [400]))


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_an_undefined_ctc_state_reaches_only_its_successors(special):
    log_probs = Tensor("FLOAT", [[[special, -1]], [[-1, -1]], [[-1, -1]]])
    inputs = log_probs, Tensor("INT64", [1]), (2,), (1,), 0, False
    alphas = [[[special, -1, -np.inf], [np.nan, np.nan, -2], [-np.inf] * 3]]
    expect("aclnnCtcLoss", inputs, ("FLOAT", [np.nan]), ("FLOAT", alphas))


@pytest.mark.parametrize("soc, states", [("A2", 8), ("950", 1)])
def test_empty_ctc_targets_avoid_the_faults_of_the_kernels(soc, states):
    inputs = Tensor("FLOAT", [[[-np.inf]] * 2]), Tensor("INT64", shape=(0,)), (1, 0), (0, 0)
    outputs = ("FLOAT", [0, 0]), ("FLOAT", np.full((2, 1, states), -np.inf))
    expect("aclnnCtcLoss", (*inputs, 0, True), *outputs, soc=soc)


@pytest.mark.parametrize("loss, expected", [(np.nan, np.nan), (0, 2)])
def test_only_the_given_ctc_loss_makes_a_gradient_undefined(loss, expected):
    inputs = Tensor("FLOAT", [2]), Tensor("FLOAT", [[[0, 0, 0]]]), Tensor("INT64", [1]), (1,), (1,)
    alphas = [[[0, 0 if np.isnan(loss) else -np.inf, -np.inf]]]
    forward = Tensor("FLOAT", [loss]), Tensor("FLOAT", alphas), 0, False
    expect("aclnnCtcLossBackward", (*inputs, *forward), ("FLOAT", [[[expected] * 3]]))


def test_no_probabilities_fill_the_output_with_zeros():
    empty = Tensor("FLOAT", shape=(0,))
    expect("aclnnBinaryCrossEntropy", (empty, empty, None, 0), ("FLOAT", [0, 0]))


def test_a_scalar_probability_takes_a_weight_of_shape_1():
    inputs = Tensor("FLOAT", 0), Tensor("FLOAT", 1), Tensor("FLOAT", [2]), 0
    expect("aclnnBinaryCrossEntropy", inputs, ("FLOAT", 200))


def test_the_950_casts_from_and_to_float8():
    acl, narrow = Acl(soc="950"), torch.float8_e4m3fn
    x, target = torch.linspace(-3, 3, 12).to(narrow), torch.linspace(5, 0.1, 12)
    given, _ = acl.tensor(x.view(torch.uint8).numpy(), "FLOAT8_E4M3FN")
    out, address = acl.tensor(np.zeros(12, np.uint8), "FLOAT8_E4M3FN")
    assert acl.run("aclnnL1Loss", given, acl.tensor(target.numpy())[0], 0, out) == 0
    expected = (x.float() - target).abs().to(narrow).view(torch.uint8)
    np.testing.assert_array_equal(acl.download(address, (12,), np.uint8), expected)
