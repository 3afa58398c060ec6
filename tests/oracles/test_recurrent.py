import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

WIDTH = 3


def case(gates, x, layers, *, has_bias=True, both=False, initial=None, sizes=None, **flags):
    params = []
    for layer in range(layers):
        inputs = WIDTH * (1 + both) if layer else x.shape[-1]
        shapes = [(inputs,), (WIDTH,), (), ()][: 4 if has_bias else 2] * (1 + both)
        params += [T(gates * WIDTH, *shape, low=-1, high=1) for shape in shapes]
    train, batch_first = flags.get("train", False), flags.get("batch_first", False)
    return x, params, initial, sizes, has_bias, layers, 0.0, train, both, batch_first


def _zeros(x, layers, both, batch_first):
    return x.new_zeros(layers * (1 + both), x.shape[not batch_first], WIDTH)


def _projections(x, params, first, hidden):
    """Of the input and of the previous hidden state, at each step of a single forward layer."""
    previous = torch.cat([first, hidden[:-1]])
    return x @ params[0].T + params[2], previous @ params[1].T + params[3]


def _lstm(x, params, initial, sizes, has_bias, layers, dropout, train, both, batch_first):
    options = (params, has_bias, layers, 0.0, False, both)
    if sizes is not None:
        x = x.unflatten(0, (len(sizes), -1))
        packed = pack_padded_sequence(x, (sizes[:, None] > torch.arange(x.shape[1])).sum(0))
        data, *finals = torch.lstm(packed.data, packed.batch_sizes, initial, *options)
        return pad_packed_sequence(packed._replace(data=data))[0], *finals, *[None] * 7
    initial = initial or [_zeros(x, layers, both, batch_first)] * 2
    results = torch.lstm(x, initial, *options, batch_first)
    if not train:
        return *results, *[None] * 7
    i, f, j, o = sum(_projections(x, params, initial[0], results[0])).chunk(4, -1)
    c = torch.cat([torch.lstm(x[: t + 1], initial, *options, False)[2] for t in range(len(x))])
    kept = (i.sigmoid(), j.tanh(), f.sigmoid(), o.sigmoid(), results[0], c, c.tanh())
    return *results, *([each] for each in kept)


def _gru(x, params, initial, sizes, has_bias, layers, dropout, train, both, batch_first):
    initial = _zeros(x, layers, both, batch_first) if initial is None else initial
    results = torch.gru(x, initial, params, has_bias, layers, 0.0, False, both, batch_first)
    if not train:
        return *results, *[None] * 5
    (xr, xz, xn), (hr, hz, hn) = (
        p.chunk(3, -1) for p in _projections(x, params, initial, results[0])
    )
    r, z = (xr + hr).sigmoid(), (xz + hz).sigmoid()
    return *results, *([each] for each in (r, z, (xn + r * hn).tanh(), hn, results[0]))


test = differential(
    oracle(
        "aclnnLSTM",
        _lstm,
        case(4, T(4, 2, 5), 1, initial=[T(1, 2, WIDTH)] * 2, train=True),
        case(4, T(2, 4, 5), 2, both=True, batch_first=True),
        case(4, T(4, 2, 5), 2, has_bias=False, initial=[T(2, 2, WIDTH)] * 2),
        case(
            *(4, T(12, 5), 2),
            **{"both": True, "initial": [T(4, 3, WIDTH)] * 2},
            sizes=T(values=[3, 3, 2, 1], dtype="INT64"),
        ),
    ),
    oracle(
        "aclnnGRU",
        _gru,
        case(3, T(4, 2, 5), 1, initial=T(1, 2, WIDTH), train=True),
        case(3, T(2, 4, 5), 2, both=True, batch_first=True),
        case(3, T(4, 2, 5), 2, has_bias=False, initial=T(2, 2, WIDTH)),
    ),
)


def test_a_sequence_that_has_ended_keeps_its_states_in_training(acl):
    torch.manual_seed(0)
    x, first = torch.randn(2, 2, 1), torch.randn(2, 1, 2, 1)
    weights = [torch.randn(4, 1), torch.randn(4, 1)]
    _, *expected = torch.lstm(x[:1], list(first), weights, False, 1, 0.0, False, False, False)
    kept = {f"{name}Out": Tensor("FLOAT", shape=(2, 2, 1)) for name in (*"ijfohc", "tanhC")}
    lists = {
        name: acl.tensor_list([acl.tensor(each.numpy())[0] for each in tensors])
        for name, tensors in (("params", weights), ("hx", first))
    }
    finals = {name: Tensor("FLOAT", shape=(1, 2, 1)) for name in ("hy", "cy")}
    packed = {
        "input": Tensor("FLOAT", x.reshape(4, 1).numpy()),
        "batchSizes": Tensor("INT64", [2, 1]),
    }
    output = Tensor("FLOAT", shape=(2, 2, 1))
    run(
        acl,
        "aclnnLSTM",
        **packed,
        **lists,
        **finals,
        **kept,
        output=output,
        numLayers=1,
        train=True,
    )
    for name, state in zip(("hOut", "cOut"), expected, strict=True):
        assert fetched(acl, kept[name])[1, 1, 0] == pytest.approx(state[0, 1, 0].item(), 1e-5)
    hidden, memory = (state[0, 1] for state in expected)
    i, f, j, o = weights[0] @ x[1, 1] + weights[1] @ hidden
    values = i.sigmoid(), j.tanh(), f.sigmoid(), o.sigmoid(), memory.tanh()
    for name, value in zip((*"ijfo", "tanhC"), values, strict=True):
        assert fetched(acl, kept[f"{name}Out"])[1, 1, 0] == pytest.approx(value.item(), 1e-5)


def _ones(acl, dtype, *shapes):
    return acl.tensor_list([acl.tensor(np.ones(shape, dtype))[0] for shape in shapes])


@pytest.mark.parametrize(
    ("rows", "warns"),
    [([1, 1, 1, np.nan], True), ([1, 1, 1, -np.inf], True), ([1, 1, np.nan, 1], False)],
)
def test_padding_that_a_card_would_spread_is_reported(rows, warns):
    acl = Acl(checks="all")
    run(
        acl,
        "aclnnLSTM",
        input=Tensor("FLOAT", np.reshape(rows, (4, 1))),
        params=_ones(acl, np.float32, (4, 1), (4, 1)),
        hx=_ones(acl, np.float32, (1, 2, 1), (1, 2, 1)),
        batchSizes=Tensor("INT64", [2, 1]),
        numLayers=1,
        output=Tensor("FLOAT", shape=(2, 2, 1)),
        **{name: Tensor("FLOAT", shape=(1, 2, 1)) for name in ("hy", "cy")},
    )
    assert acl.rules == ["operator.unspecified"] * warns


@pytest.mark.parametrize(
    ("dtype", "batch", "width", "has_hx", "warns"),
    [
        ("FLOAT16", 21, 8, False, True),
        ("FLOAT16", 20, 8, False, False),
        ("FLOAT16", 21, 9, False, False),
        ("FLOAT16", 21, 16, False, False),
        ("FLOAT16", 21, 8, True, False),
        ("FLOAT", 21, 8, False, False),
    ],
)
def test_biases_that_a_card_misplaces_are_reported(dtype, batch, width, has_hx, warns):
    acl, state, gates = Acl(soc="910B4", checks="all"), (1, batch, width), 3 * width
    shapes = (gates, 1), (gates, width), gates, gates
    run(
        acl,
        "aclnnGRU",
        input=Tensor(dtype, np.ones((1, batch, 1))),
        params=_ones(acl, np.float16 if dtype == "FLOAT16" else np.float32, *shapes),
        hx=Tensor(dtype, np.zeros(state)) if has_hx else None,
        hasBias=True,
        numLayers=1,
        **{name: Tensor(dtype, shape=state) for name in ("output", "hy")},
    )
    assert acl.rules == ["operator.unspecified"] * warns


def _listed(acl, dtype, *values):
    return acl.tensor_list([acl.tensor(np.array(each, dtype))[0] for each in values])


@pytest.mark.parametrize(
    ("name", "gates"), [("aclnnLSTM", [-30, 9, 0, 30]), ("aclnnGRU", [0, 9, 0])]
)
def test_states_go_from_step_to_step_as_float16(name, gates):
    """Each step keeps sigmoid(9) of a state of 1, which rounds to 1. A hundred would keep 0.988."""
    acl, ones, is_lstm = Acl(soc="A2"), np.ones((1, 1, 1)), name == "aclnnLSTM"
    finals = {each: Tensor("FLOAT16", shape=(1, 1, 1)) for each in ("hy", "cy")[: 1 + is_lstm]}
    run(
        acl,
        name,
        input=Tensor("FLOAT16", np.ones((100, 1, 1))),
        params=_listed(acl, np.float16, np.c_[gates], np.zeros((len(gates), 1))),
        hx=_listed(acl, np.float16, ones, ones) if is_lstm else Tensor("FLOAT16", ones),
        numLayers=1,
        output=Tensor("FLOAT16", shape=(100, 1, 1)),
        **finals,
    )
    assert fetched(acl, finals["cy" if is_lstm else "hy"]).item() == 1


@pytest.mark.parametrize(
    ("name", "gates", "expected"),
    [("aclnnLSTM", [0, np.nan, 30, 0], np.tanh(0.5) / 2), ("aclnnGRU", [0, 0, 30], 0.5)],
)
def test_a_first_step_without_hx_multiplies_no_state(name, gates, expected):
    acl, names = Acl(soc="A2"), ("output", "hy", "cy")[: len(gates) - 1]
    outputs = {each: Tensor("FLOAT", shape=(1, 1, 1)) for each in names}
    params = _listed(acl, np.float32, np.c_[gates], np.full((len(gates), 1), np.inf))
    run(acl, name, input=Tensor("FLOAT", np.ones((1, 1, 1))), params=params, numLayers=1, **outputs)
    assert fetched(acl, outputs["hy"]).item() == pytest.approx(expected, 1e-5)


def _single_layer(x, hidden, memory, w_input, w_hidden):
    """The last states of the 310P's LSTM with one unit."""
    acl = Acl(soc="310P")
    finals = {each: Tensor("FLOAT16", shape=(1, 1, 1)) for each in ("outputHOut", "outputCOut")}
    run(
        acl,
        "aclnnBidirectionLSTM",
        x=Tensor("FLOAT16", np.reshape(x, (len(x), 1, 1))),
        initH=Tensor("FLOAT16", [[[hidden]]]),
        initC=Tensor("FLOAT16", [[[memory]]]),
        wIh=Tensor("FLOAT16", np.c_[w_input]),
        wHh=Tensor("FLOAT16", np.c_[w_hidden]),
        numLayers=1,
        yOut=Tensor("FLOAT16", shape=(len(x), 1, 1)),
        **finals,
    )
    return [fetched(acl, each).item() for each in finals.values()]


def test_a_single_layer_without_steps_hands_on_its_states():
    assert _single_layer([], 2, 3, [1] * 4, [1] * 4) == [2, 3]


def test_a_single_layer_rounds_only_its_hidden_state():
    """That is tanh(5), or nearly, and rounds to 1: so the two terms of the candidate cancel."""
    _, memory = _single_layer([1] * 100, 1, 5, [30, 9, -1000, 30], [0, 0, 1000, 0])
    assert memory == pytest.approx(5 * (1 + np.exp(-9)) ** -100, 2**-10)
