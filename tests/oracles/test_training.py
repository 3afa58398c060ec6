import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor, call, expect


def _tensors(**options):
    return [T(3, 4, **options), T(5, **options)]


def _one(value, dtype=None):
    return T(values=[value], dtype=dtype)


def _floats(tensors):
    return [each.float() for each in tensors or ()]


def _update_scale(scale, tracker, found_inf, *factors):
    scale, tracker = scale.float(), tracker.clone()
    torch._amp_update_scale_(scale, tracker, found_inf.float(), *factors)
    return scale, tracker


def _unscale(gradients, found_inf, inverse):
    gradients, found_inf = _floats(gradients), found_inf.float()
    torch._amp_foreach_non_finite_check_and_unscale_(gradients, found_inf, inverse.float())
    return gradients, found_inf


def _sgd(parameters, gradients, buffers, scale, *settings):
    names = ["weight_decay", "momentum", "lr", "dampening", "nesterov", "maximize", "is_first_step"]
    lists = _floats(parameters), _floats(gradients), _floats(buffers)
    scale = None if scale is None else scale.float()
    torch._fused_sgd_(*lists, **dict(zip(names, settings, strict=True)), grad_scale=scale)
    return *lists[:2], lists[2] or None


def _adamw(parameters, gradients, means, squares, maxima, steps, scale, found_inf, *settings):
    names = ["lr", "beta1", "beta2", "weight_decay", "eps", "amsgrad", "maximize"]
    options = dict(zip(names, settings, strict=True))
    options["grad_scale"] = None if scale is None else scale.float()
    options["found_inf"] = None if found_inf is None else found_inf.float()
    lists = [_floats(each) for each in (parameters, gradients, means, squares, maxima)]
    # The vendor's kernel adds the step that it takes; PyTorch's caller has done so.
    steps = [each.float() + 1 for each in steps]
    torch._fused_adamw_(*lists[:4], lists[4] if options["amsgrad"] else [], steps, **options)
    return lists[0], lists[2], lists[3], lists[4] or None


def _adamw_of_one(parameter, mean, square, maximum, gradient, step, *settings):
    lists = [parameter], [gradient], [mean], [square], None if maximum is None else [maximum]
    return [each and each[0] for each in _adamw(*lists, [step], None, None, *settings)]


def _adamw_of_one_case(maximum, gradient, step, amsgrad, maximize):
    tensors = T(3, 4), T(3, 4), T(3, 4, low=0.1), maximum, gradient, step
    return *tensors, 0.125, 0.875, 0.96875, 0.25, 2**-10, amsgrad, maximize


def _adamw_case(maxima, step_type, *rest):
    steps = [_one(0, step_type), _one(7, step_type)]
    return _tensors(), _tensors(), _tensors(), _tensors(low=0.1), maxima, steps, *rest


def _per_tensor(x, scale, zero, enabled, low, high):
    return (
        torch._fake_quantize_per_tensor_affine_cachemask_tensor_qparams(
            x.float(), scale.float(), zero, torch.tensor([int(enabled)]), low, high
        )
        if enabled >= 1
        else (x, torch.ones_like(x, dtype=torch.bool))
    )


def _per_channel(x, scale, zero, axis, low, high):
    zero = zero.float() if zero.is_floating_point() else zero
    function = torch.ops.aten.fake_quantize_per_channel_affine_cachemask
    return function(x.float(), scale.float(), zero, axis % x.ndim, low, high)


_TIES = T(values=[[-2.25, -0.75, -0.25], [0.25, 0.75, 1.25], [1.75, 100, -100]])

test = differential(
    oracle(
        "aclnnAmpUpdateScale",
        _update_scale,
        (_one(1024), _one(3), _one(0), 2.0, 0.5, 4),
        (_one(1024), _one(2), _one(0), 2.0, 0.5, 4),
        (_one(1024), _one(3), _one(1), 2.0, 0.25, 4),
        (_one(1024), _one(0), _one(0), 1e37, 0.5, 1),
    ),
    oracle(
        "aclnnForeachNonFiniteCheckAndUnscale",
        _unscale,
        (_tensors(), _one(0), _one(0.3)),
        (_tensors(), _one(1), _one(2)),
        ([T(4), T(edges=0)], _one(0), _one(0.5)),
        warns=("operator.unspecified",),  # of the strided gradients
    ),
    oracle(
        "aclnnFusedSgd",
        _sgd,
        (_tensors(), _tensors(), _tensors(), _one(4), 0.1, 0.9, 0.05, 0.25, False, False, False),
        (_tensors(), _tensors(), _tensors(), None, 0.0, 0.9, 0.5, 0.0, True, True, False),
        (_tensors(), _tensors(), _tensors(), None, 0.1, 0.5, 0.5, 0.25, False, False, True),
        (_tensors(), _tensors(), None, _one(3), 0.2, 0.0, 0.1, 0.0, False, True, False),
        warns=("operator.unspecified",),  # of the strided matrices
    ),
    oracle(
        "aclnnApplyAdamWV2",
        _adamw_of_one,
        _adamw_of_one_case(T(3, 4, low=0), T(3, 4), _one(7, "FLOAT"), True, True),
        _adamw_of_one_case(T(3, 4), T(3, 4), _one(2, "FLOAT"), False, False),
        _adamw_of_one_case(None, T(3, 4, dtype="FLOAT16"), _one(0, "INT64"), False, False),
    ),
    oracle(
        "aclnnFusedAdamw",
        _adamw,
        _adamw_case(
            _tensors(low=0), "FLOAT", _one(4), _one(0), 0.1, 0.9, 0.99, 0.1, 1e-8, True, True
        ),
        _adamw_case(None, "INT64", None, None, 0.2, 0.8, 0.999, 0.0, 1e-3, False, False),
        _adamw_case(_tensors(), "FLOAT", None, None, 0.2, 0.8, 0.9, 0.5, 1e-8, False, False),
        _adamw_case(
            _tensors(low=0), "FLOAT", None, _one(1), 0.1, 0.9, 0.99, 0.1, 1e-8, True, False
        ),
        warns=("operator.unspecified",),  # of the strided matrices
    ),
    oracle(
        "aclnnFakeQuantPerTensorAffineCachemask",
        _per_tensor,
        (T(4, 5), _one(0.3), _one(2), 1.0, -4, 7),
        (_TIES, _one(0.5), _one(1), 1.0, -3, 4),
        (T(4, 5), _one(0.3), _one(2), 0.5, -4, 7),
        soc="A2",
    ),
    oracle(
        "aclnnFakeQuantPerChannelAffineCachemask",
        _per_channel,
        (T(2, 3, 4), T(3, low=0.1, high=1), T(3, dtype="INT32"), 1, -4, 7),
        (T(2, 3, 4), T(4, low=0.1, high=1), T(4), -1, -4, 7),
        (_TIES, T(values=[0.5] * 3), T(values=[0, 1, 2], dtype="INT32"), 0, -3, 4),
        soc="A2",
    ),
    oracle(
        "aclnnFakeQuantPerTensorAffineCachemask",
        _per_tensor,
        (T(), _one(0.3), _one(2), 1.0, -4, 7),
        soc="A2",
        warns=("operator.unspecified",),
    ),
    oracle(  # the nearest level overflows in FLOAT16 before it is widened
        "aclnnFakeQuantPerTensorAffineCachemask",
        lambda x, scale, zero, _, low, high: (
            torch.fake_quantize_per_tensor_affine(x, scale.item(), 0, low, high).half(),
            x > 0,
        ),
        (T(1, values=[65504]), T(1, values=[1000]), T(1, values=[0]), 1.0, 0, 255),
        dtypes="FLOAT16",
        outputs=("FLOAT", "BOOL"),
    ),
)


def test_the_loss_scale_goes_to_the_first_place_of_a_longer_output():
    inputs = Tensor("FLOAT", [8]), Tensor("INT32", [1]), Tensor("FLOAT", [0])
    outputs = Tensor("FLOAT", [5, 5]), Tensor("INT32", [5, 5])
    call("aclnnAmpUpdateScale", *inputs, 2.0, 0.5, 2, *outputs)
    assert [each.values.tolist() for each in outputs] == [[16, 5], [0, 5]]


def _fake_quantizes(dtype, values, zero, low, high, expected, mask):
    inputs = Tensor(dtype, values), Tensor(dtype, [1]), Tensor("INT32", [zero]), 1.0, low, high
    name = "aclnnFakeQuantPerTensorAffineCachemask"
    expect(name, inputs, (dtype, expected), ("BOOL", mask), soc="A2")


def test_the_mask_takes_nan_for_zero():
    _fake_quantizes("FLOAT", [torch.nan], 2, 1, 7, [-2], [True])
    _fake_quantizes("FLOAT", [torch.nan], 0, 1, 7, [0], [False])


def test_the_mask_of_float16_compares_in_float16():
    """There the limit 32767 is 32768."""
    _fake_quantizes("FLOAT16", [32768, 32800], 0, 0, 32767, [32768, 32768], [True, False])


def test_levels_saturate_at_the_ends_of_int32():
    ends = [-(2**31), 2**31]
    _fake_quantizes("FLOAT", [-np.inf, 1e10], 0, ends[0], ends[1] - 1, ends, [True, True])


@pytest.mark.parametrize(("soc", "expected"), [("A2", np.nan), ("950", np.inf)])
def test_an_infinite_mean_stays_so_only_on_the_950(soc, expected):
    var, m, v, grad, step = (Tensor("FLOAT", [each]) for each in (1, np.inf, 1, 1, 1))
    settings = 0.1, 0.5, 0.5, 0.0, 0.1, False, False
    call("aclnnApplyAdamWV2", var, m, v, None, grad, step, *settings, soc=soc)
    np.testing.assert_array_equal(m.values, [expected])


def _run_with_lists(name, *arguments, soc="950"):
    """Returns the rules of the findings."""
    acl, tensors = Acl(soc=soc), []

    def passed(value):
        if isinstance(value, list):
            return acl.tensor_list([passed(each) for each in value])
        if isinstance(value, Tensor):
            tensors.append(value)
            return value.place(acl)
        return value

    assert acl.run(name, *map(passed, arguments)) == 0, acl.aclGetRecentErrMsg()
    for each in tensors:
        each.fetch(acl)
    return acl.rules


def test_the_a2_uses_the_first_element_of_a_longer_flag_and_scale():
    grad, flag, scale = (Tensor("FLOAT", each) for each in ([np.inf, 8], [0, 5], [0.5, 3]))
    name = "aclnnForeachNonFiniteCheckAndUnscale"
    assert not _run_with_lists(name, [grad], flag, scale, soc="A2")
    assert [grad.values.tolist(), flag.values.tolist()] == [[np.inf, 4], [1, 5]]


@pytest.mark.parametrize(("scale", "rules"), [([], []), ([2], ["operator.unspecified"])])
def test_a_card_does_not_unscale_a_transposed_gradient(scale, rules):
    var, grad = Tensor("FLOAT", np.ones((2, 2))), Tensor("FLOAT", np.ones((2, 2)), strides=(1, 2))
    tensors = [var], [grad], None, Tensor("FLOAT", scale)
    settings = 0.0, 0.0, 0.1, 0.0, False, False, False
    assert _run_with_lists("aclnnFusedSgd", *tensors, *settings) == rules


def test_fused_adamw_takes_its_betas_as_floats_and_maxima_of_any_shape():
    var, grad, m, v = (Tensor("FLOAT", [each]) for each in ([1, 1], [1, 2], [0, 0], [0, 0]))
    most = Tensor("FLOAT", [[1], [0]])
    lists = [var], [grad], [m], [v], [most], [Tensor("FLOAT", [0])]
    settings = 0.1, 0.999, 0.999, 0.0, 0.1, True, False
    assert not _run_with_lists("aclnnFusedAdamw", *lists, None, None, *settings)
    share = 1 - np.float32(0.999)
    np.testing.assert_array_equal(m.values, [[share, 2 * share]])
    np.testing.assert_array_equal(most.values, [[1], [4 * share]])


@pytest.mark.parametrize(("count", "rules"), [(3, []), (0, ["operator.unspecified"])])
def test_a_card_takes_the_count_of_an_empty_parameter_for_the_next(count, rules):
    lists = [[Tensor("FLOAT", []), Tensor("FLOAT", [1])] for _ in range(4)]
    counts = [Tensor("FLOAT", [count]), Tensor("FLOAT", [3])]
    settings = 0.1, 0.5, 0.5, 0.0, 0.1, False, False
    assert _run_with_lists("aclnnFusedAdamw", *lists, None, counts, None, None, *settings) == rules
