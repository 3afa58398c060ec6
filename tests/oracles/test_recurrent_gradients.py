"""The kept values come from a forward pass written here, the gradients from PyTorch's layers."""

from functools import partial

import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, placed, run
from support.operands import Call
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from aclnn_emu._base.dtypes import DType
from aclnn_emu._ops import all_operators

STEPS, BATCH, FEATURES, WIDTH = 4, 3, 5, 2


def _lstm_step(x, h, states):
    i, f, g, o = (x + h).chunk(4, -1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    c = f * states[1] + i * g
    return torch.stack([o * c.tanh(), c]), torch.stack([i, g, f, o, o * c.tanh(), c, c.tanh()])


def _gru_step(x, h, states):
    (xr, xz, xn), (hr, hz, hn) = x.chunk(3, -1), h.chunk(3, -1)
    r, z = (xr + hr).sigmoid(), (xz + hz).sigmoid()
    n = (xn + r * hn).tanh()
    new = torch.lerp(n, states[0], z)
    return new[None], torch.stack([r, z, n, hn, new])


def _kept(step, x, groups, initial, directions, sizes):
    """[value, layer and direction, step, sequence, unit].

    Where a sequence has ended, its states are held and its gates are arbitrary.
    """
    kept = []
    for at, (w_input, w_hidden, *biases) in enumerate(groups):
        if at and not at % directions:
            x = torch.cat([each[4] for each in kept[-directions:]], -1)
        states, values, biases = initial[:, at], {}, biases or (0, 0)
        for t in range(STEPS)[:: -1 if at % directions else 1]:
            projections = x[t] @ w_input.T + biases[0], states[0] @ w_hidden.T + biases[1]
            new, values[t] = step(*projections, states)
            states = torch.cat([new[:, : sizes[t]], states[:, sizes[t] :]], 1)
            values[t][:, sizes[t] :] = 7
            values[t][4 : 4 + len(states)] = states
        kept.append(torch.stack([values[t] for t in range(STEPS)], 1))
    return torch.stack(kept, 1)


def _tensors(values):
    return [T(values=each.numpy(), format="NCL" if each.ndim == 3 else "ND") for each in values]


def _case(gates, layers, *, bias=True, both=False, batch_first=False, sizes=None, absent=()):
    random, directions = np.random.default_rng(0), 1 + both

    def draw(*shape):  # exact in FLOAT16
        return torch.tensor(random.integers(-16, 16, shape) / 16)

    def laid_out(x):
        return x.flatten(0, 1) if sizes else x.transpose(0, 1) if batch_first else x

    groups = []
    for at in range(layers * directions):
        columns = [(FEATURES if at < directions else WIDTH * directions,), (WIDTH,), (), ()]
        groups.append([draw(gates * WIDTH, *each) for each in columns[: 4 if bias else 2]])
    x, dy = draw(STEPS, BATCH, FEATURES), draw(STEPS, BATCH, WIDTH * directions)
    initial, finals = draw(2, gates - 2, len(groups), BATCH, WIDTH)
    step = _lstm_step if gates == 4 else _gru_step
    kept = _kept(step, x, groups, initial, directions, sizes or [BATCH] * STEPS)
    x, *grads = _tensors([laid_out(x), laid_out(dy), *finals])
    grads = [None if at in absent else each for at, each in enumerate(grads)]
    params, hx = _tensors(each for group in groups for each in group), _tensors(initial)
    middle = *grads, *map(_tensors, kept), sizes and T(values=sizes, dtype="INT64"), bias, layers
    if gates == 3:
        return x, params, *hx, *middle, both, batch_first
    return x, hx, params, *middle, 0.0, True, both, batch_first, None


def _gradients(outputs, grads, inputs):
    pairs = zip(outputs, grads, strict=True)
    loss = sum((each * grad).sum() for each, grad in pairs if grad is not None)
    return torch.autograd.grad(loss, inputs)


def _lstm(x, hx, params, dy, dh, dc, *others):
    sizes, bias, layers, _, _, both, batch_first, _ = others[7:]
    inputs = [each.requires_grad_() for each in (x, *hx, *params)]
    options = hx, params, bias, layers, 0.0, True, both
    if sizes is None:
        outputs = torch.lstm(x, *options, batch_first)
    else:
        lengths = (sizes[:, None] > torch.arange(BATCH)).sum(0)
        packed = pack_padded_sequence(x.unflatten(0, (STEPS, BATCH)), lengths)
        data, *finals = torch.lstm(packed.data, packed.batch_sizes, *options)
        outputs = pad_packed_sequence(packed._replace(data=data))[0].flatten(0, 1), *finals
    results = _gradients(outputs, (dy, dh, dc), inputs)
    return *results[:3], list(results[3:])


def _as_kept(x, value, derivative=lambda grad, _: grad):
    """A function of x that has this value, and the derivative that belongs to it."""
    return value + derivative(x - x.detach(), value)


def _lstm_as_kept(x, hx, params, dy, dh, dc, *others):
    """Autograd through the kept values as they are given: torch.lstm would not round them."""
    sizes, bias, layers, _, _, both, batch_first, _ = others[7:]
    inputs = [each.requires_grad_() for each in (x, *hx, *params)]
    sigmoid, tanh = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
    x = x.transpose(0, 1) if batch_first else x.reshape(STEPS, BATCH, -1)
    finals, group = [], 4 if bias else 2
    for _ in range(layers):
        outputs = []
        for order in (range(STEPS), range(STEPS)[::-1])[: 1 + both]:
            at, ys = len(finals), {}
            w_input, w_hidden, *biases = params[at * group : (at + 1) * group]
            state = torch.stack(hx)[:, at]
            for t in order:
                i, g, f, o, h, c, tanhc = (each[at][t] for each in others[:7])
                gates = (x[t] @ w_input.T + state[0] @ w_hidden.T + sum(biases)).chunk(4, -1)
                i, f, g, o = map(_as_kept, gates, (i, f, g, o), (sigmoid, sigmoid, tanh, sigmoid))
                c = _as_kept(f * state[1] + i * g, c)
                h = _as_kept(o * _as_kept(c, tanhc, tanh), h)
                live = torch.arange(BATCH)[:, None] < (BATCH if sizes is None else sizes[t])
                state, ys[t] = torch.stack([h, c]).where(live, state), h * live
            finals.append(state)
            outputs.append(torch.stack([ys[t] for t in range(STEPS)]))
        x = torch.cat(outputs, -1)
    y = x.transpose(0, 1) if batch_first else x if sizes is None else x.flatten(0, 1)
    results = _gradients((y, *torch.stack(finals, 1)), (dy, dh, dc), inputs)
    return *results[:3], list(results[3:])


def _gru(x, params, hx, dy, dh, *others):
    bias, layers, both, batch_first = others[6:]
    inputs = [each.requires_grad_() for each in (x, hx, *params)]
    outputs = torch.gru(x, hx, params, bias, layers, 0.0, True, both, batch_first)
    results = _gradients(outputs, (dy, dh), inputs)
    return *results[:2], list(results[2:])


def _cell(gates, cx, *biases):
    """With weights that hand on the gates as they are."""
    eye = torch.eye(4 * WIDTH).double()
    return torch.lstm_cell(gates, (torch.zeros_like(cx), cx), eye, eye[:, :WIDTH], *biases)


def _activated(gates):
    i, f, g, o = gates.chunk(4, -1)
    return torch.cat([i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()], -1)


def _fused_cell(x, h, cx, *biases):
    storage = _activated(x + h + sum(each for each in biases if each is not None))
    return *_cell(x + h, cx, *biases), storage


GATES, CX = (
    torch.tensor(np.random.default_rng(0).integers(-16, 16, (BATCH, each)) / 8)
    for each in (4 * WIDTH, WIDTH)
)


def _fused_cell_gradient(dh, dc, cx, cy, storage, has_bias):
    inputs = [each.requires_grad_() for each in (GATES.clone(), cx, cx.new_zeros(4 * WIDTH))]
    return _gradients(_cell(*inputs), (dh, dc), inputs)


WIDE, STATE, BIAS = T(BATCH, 4 * WIDTH), T(BATCH, WIDTH), T(4 * WIDTH)
SAVED = _tensors([CX, _cell(GATES, CX)[1], _activated(GATES)])
NCL, NCL_CODE = T(format="NCL"), 47
LSTM_CASES = (
    _case(4, 1),
    _case(4, 2, both=True, batch_first=True),
    _case(4, 3, bias=False, absent=(1, 2)),
    _case(4, 1, both=True, absent=(0,)),
    _case(4, 2, both=True, sizes=[3, 2, 2, 1]),
)

test = differential(
    *(
        oracle("aclnnLstmBackward", each, *LSTM_CASES, dtypes=dtype, outputs=(None, NCL, NCL, None))
        for each, dtype in ((_lstm, "FLOAT"), (_lstm_as_kept, "FLOAT16"))
    ),
    oracle(
        "aclnnGRUBackward",
        _gru,
        _case(3, 1),
        _case(3, 2, both=True, batch_first=True),
        _case(3, 3, bias=False),
        soc="A2",
    ),
    oracle(
        "aclnnThnnFusedLstmCell",
        _fused_cell,
        (WIDE, WIDE, STATE, BIAS, BIAS),
        (WIDE, WIDE, STATE, None, None),
        soc="A2",
    ),
    oracle(
        "aclnnThnnFusedLstmCellBackward",
        _fused_cell_gradient,
        (STATE, STATE, *SAVED, True),
        soc="A2",
    ),
)


def test_a_mask_of_outputs_is_reported_as_ignored():
    for mask, rules in (([True] * 4, []), ([True, False, True, True], ["operator.unspecified"])):
        acl, case = Acl(soc="A2", checks="all"), (*_case(4, 1)[:-1], mask)
        call = Call(all_operators()["aclnnLstmBackward"], case, DType.FLOAT, "A2", seed=0)
        x, hx, params = call.inputs[:3]
        call.add_outputs([x, *hx, params], ())
        assert call.attempt(acl) == 0
        assert acl.rules == rules


def test_the_cell_without_biases_leaves_their_gradient_alone():
    acl, case = Acl(soc="A2", checks="all"), (STATE, STATE, *SAVED, False)
    call = Call(all_operators()["aclnnThnnFusedLstmCellBackward"], case, DType.FLOAT, "A2", seed=0)
    call.add_outputs([GATES.numpy(), CX.numpy(), np.ones(1)], ())
    *_, (of_bias, as_it_was, _) = call.run(acl, False, "no bias")
    assert of_bias == as_it_was


@pytest.mark.parametrize(
    ("rows", "width", "dtype", "warns"),
    [
        (4095, 2, DType.FLOAT, True),
        (4094, 2, DType.FLOAT, False),
        (4095, 2, DType.FLOAT16, False),
        (4095, 128, DType.FLOAT, False),
    ],
)
def test_a_sum_for_the_biases_that_a_card_gets_wrong_is_reported(rows, width, dtype, warns):
    acl, state = Acl(soc="A2", checks="all"), T(rows, width)
    case = *[state] * 4, T(rows, 4 * width), True
    call = Call(all_operators()["aclnnThnnFusedLstmCellBackward"], case, dtype, "A2", seed=0)
    call.add_outputs([call.inputs[4], call.inputs[0], np.ones(4 * width)], ())
    assert call.attempt(acl) == 0
    assert acl.rules == ["operator.unspecified"] * warns


@pytest.mark.parametrize(
    ("soc", "steps", "width", "warns"),
    [
        ("A2", 64, 1, True),
        ("A2", 63, 1, False),
        ("950PR_9589", 64, 128, True),  # 512 gates on 64 cores
        ("950PR_9579", 64, 128, False),  # on 56
    ],
)
def test_the_rows_of_every_step_count_toward_that_sum(soc, steps, width, warns):
    acl, sequence, state = (
        Acl(soc=soc, checks="all"),
        *(T(each, 64, width, format="NCL", low=0, high=0.1) for each in (steps, 1)),
    )
    params = [T(4 * width, width)] * 2 + [T(4 * width)] * 2
    tensors = sequence, [state] * 2, params, sequence, state, state, *[[sequence]] * 7
    case = *tensors, None, True, 1, 0.0, True, False, False, None
    call = Call(all_operators()["aclnnLstmBackward"], case, DType.FLOAT, "A2", seed=0)
    x, hx, params = call.inputs[:3]
    call.add_outputs([x, *hx, params], ())
    assert call.attempt(acl) == 0
    assert acl.rules == ["operator.unspecified"] * warns


@pytest.mark.parametrize("position", [0, 3], ids=["input", "dy"])
def test_padding_that_a_card_would_spread_is_reported(position):
    acl, case = Acl(checks="all"), list(_case(4, 1, sizes=[3, 3, 3, 2]))
    rows = np.ones((STEPS * BATCH, WIDTH if position else FEATURES))
    rows[-1] = np.nan
    case[position] = T(values=rows)
    call = Call(all_operators()["aclnnLstmBackward"], case, DType.FLOAT, "950", seed=0)
    x, hx, params = call.inputs[:3]
    call.add_outputs([x, *hx, params], (None, NCL, NCL, None))
    assert call.attempt(acl) == 0
    assert acl.rules == ["operator.unspecified"]


def _one_unit(acl, *, both=False, **kept):
    """Two steps of one sequence, which ends after the first. Gives the gradients of the weights.

    The kept values of each step are 0.5 unless given, hx is 0, and dy is 1.
    """

    def ncl(*values, shape=(2, 1, 1)):
        return placed(acl, Tensor("FLOAT", np.reshape(values, shape), form=NCL_CODE)).handle

    count = 1 + both
    state = partial(ncl, *[0] * count, shape=(count, 1, 1))
    weights, of_weights = (
        [placed(acl, Tensor("FLOAT", np.zeros((4, 1)))) for _ in range(2 * count)] for _ in range(2)
    )
    run(
        acl,
        "aclnnLstmBackward",
        input=Tensor("FLOAT", np.ones((2, 1))),
        hx=acl.tensor_list([state(), state()]),
        params=acl.tensor_list([each.handle for each in weights]),
        dy=Tensor("FLOAT", np.ones((2, count))),
        **{
            name: acl.tensor_list([ncl(*kept.get(name, (0.5, 0.5))) for _ in range(count)])
            for name in (*"igfohc", "tanhc")
        },
        batchSizesOptional=Tensor("INT64", [1, 0]),
        numLayers=1,
        bidirectional=both,
        dxOut=Tensor("FLOAT", shape=(2, 1)),
        dhPrevOut=state(),
        dcPrevOut=state(),
        dparamsOut=acl.tensor_list([each.handle for each in of_weights]),
    )
    return [fetched(acl, each).ravel() for each in of_weights]


@pytest.mark.parametrize(("name", "warns"), [("f", True), ("tanhc", True), ("c", False)])
def test_so_is_padding_in_the_kept_values(name, warns):
    acl = Acl(checks="all")
    assert np.isfinite(_one_unit(acl, **{name: (0.5, np.nan)})).all()
    assert acl.rules == ["operator.unspecified"] * warns


def test_a_reversed_sequence_starts_from_the_states_in_its_padding(acl):
    *_, of_input, of_hidden = _one_unit(acl, both=True, h=(0.5, 3), c=(0.5, 2))
    of_memory = 0.5 * (1 - 0.5**2)
    assert of_input[1] == of_memory * 2 * 0.5**2
    assert of_hidden.tolist() == (3 * of_input).tolist()
