"""In-place updates of caches, and the bookkeeping between decoding steps."""

import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl
from support.low_bits import Tensor, call


def _scatter_nd_update(var, indices, updates):
    is_real = indices[..., 0] != -1
    return var.index_put(indices[is_real].long().unbind(-1), updates[is_real])


def _scatter_update(data, indices, updates, axis):
    data = data.clone()
    for at, place in enumerate(torch.atleast_1d(indices).tolist()):
        batch, start = place if indices.ndim == 2 else (at, place)
        data.narrow(axis, start, updates.shape[axis])[batch] = updates[at]
    return data


def _scatter_list(tensors, indices, updates, mask, _, axis):
    stacked = torch.stack(tensors)
    for at, place in enumerate(indices.tolist()):
        start, length = place if indices.ndim == 2 else (place, updates.shape[axis])
        if mask is None or mask[at]:
            stacked.narrow(axis, start, length)[at] = updates.narrow(axis, 0, length)[at]
    return list(stacked)


def _index(values, dtype="INT64"):
    return T(dtype=dtype, values=values)


test_updates = differential(
    oracle(
        "aclnnScatterNdUpdate",
        _scatter_nd_update,
        (T(5), _index([[4], [-1], [0]], "INT32"), T(3)),
        (T(2, 3, 4), _index([[[1, 2, 3], [0, 0, 1]]]), T(1, 2)),
        (T(2, 3), _index([[1, 2], [0, 1]]), T(2)),
        dtypes="BF16 INT8 BOOL",
    ),
    oracle(
        "aclnnInplaceScatterUpdate",
        _scatter_update,
        (T(3, 2, 5, 4), _index([3, 0], "INT32"), T(2, 2, 2, 4), -2),
        (T(3, 2, 5), _index([[2, 4], [2, 1], [0, 0]]), T(3, 2, 1), 2),
        (T(2, 5), _index(2), T(1, 3), 1),
        dtypes="BF16 INT8 FLOAT",
    ),
    oracle(
        "aclnnScatterList",
        _scatter_list,
        ([T(2, 5, 3)] * 2, _index([3, 0]), T(2, 2, 2, 3), None, "update", -2),
        (
            [T(2, 5)] * 3,
            _index([[1, 2], [9, 9], [4, 1]]),
            T(3, 2, 3),
            T(3, values=[1, 0, 1]),
            None,
            2,
        ),
        dtypes="BF16 INT8 FLOAT",
    ),
)


def test_only_the_updated_rows_count_as_written():
    acl = Acl(soc="A2")
    cache = acl.malloc(32)
    index, updates = acl.tensor(np.array([[1], [-1]]))[0], acl.tensor(np.ones((2, 4), "f4"))[0]
    assert (
        acl.run("aclnnScatterNdUpdate", acl.describe(cache, (2, 4), "FLOAT"), index, updates) == 0
    )
    assert acl.download(cache + 16, 4, "f4").tolist() == [1] * 4
    assert acl.rules == []
    acl.download(cache, 4, "f4")
    assert acl.rules == ["memory.uninitialized"]


def _advanced(name, *arguments):
    tensors = [Tensor("INT64", each) if isinstance(each, list) else each for each in arguments]
    call(name, *tensors, soc="A2")
    return [tensors[at].values.tolist() for at in (0, 2, 3, 4)]


@pytest.mark.parametrize(
    ("name", "drafts"),
    [
        ("aclnnAdvanceStep", ()),
        ("aclnnAdvanceStepV2", (None, None)),
        ("aclnnAdvanceStepV2", ([[]] * 4, [0] * 4)),
    ],
)
def test_a_step_worked_by_hand(name, drafts):
    state = [7] * 4, [[11], [12]], [7] * 4, [3, 5, 7, 7], [7] * 4
    assert _advanced(name, *state, [[20, 30], *[[9, 9]] * 3], *drafts, 4, 2, 4) == [
        [11, 12, 0, 7],
        [3, 5, 0, 7],
        [4, 6, 7, 7],
        [20 * 4 + 3, (30 + 2) * 4 + 1, -1, 7],
    ]


def test_a_speculative_step_worked_by_hand():
    state = [0] * 4, [[11, -1], [12, 13]], [2, 3, 4, 5], [0] * 4, [0] * 4
    inputs = *state, [[20, 30], [40, 50]], [[21], [22]], [0, 1], 2, 2, 4
    assert _advanced("aclnnAdvanceStepV2", *inputs) == [
        [11, 21, 13, 22],
        [3, 4, 6, 7],
        [4, 5, 7, 8],
        [20 * 4 + 3, 30 * 4, 50 * 4 + 2, 50 * 4 + 3],
    ]


def test_a_step_uses_the_first_elements_of_a_matrix():
    state = [7] * 2, [[[11, 12]]], [[7] * 30] * 2, [3, 7], [7] * 2
    positions = _advanced("aclnnAdvanceStep", *state, [[20], [9]], 2, 1, 4)[1]
    assert positions == [[3, 0] + [7] * 28, [7] * 30]


def test_a_speculative_step_without_a_sampled_token_is_reported():
    inputs = [0] * 2, [[-1, -1]], [0] * 2, [0] * 2, [0] * 2, [[0]], [[5]], [0]
    tensors = [Tensor("INT64", each) for each in inputs]
    call("aclnnAdvanceStepV2", *tensors, 1, 1, 4, soc="950", rules=["operator.unspecified"])


@pytest.mark.parametrize(("soc", "rules"), [("A2", ["operator.unspecified"]), ("950", [])])
def test_more_queries_than_cores_are_reported(soc, rules):
    tokens, *others = (Tensor("INT64", np.zeros(42)) for _ in range(4))
    sampled, tables = (Tensor("INT64", np.zeros((rows, 1))) for rows in (41, 42))
    inputs = tokens, sampled, *others, tables, 42, 41, 4
    call("aclnnAdvanceStep", *inputs, soc=soc, rules=rules)


@pytest.mark.parametrize(("soc", "cores"), [("A2", 40), ("950", 72)])
def test_a_step_pads_rows_that_are_as_far_apart_as_there_are_cores(soc, cores):
    tokens, *others = (Tensor("INT64", np.ones(80)) for _ in range(4))
    sampled, tables = (Tensor("INT64", np.ones((rows, 1))) for rows in (1, 80))
    call("aclnnAdvanceStep", tokens, sampled, *others, tables, 80, 1, 4, soc=soc)
    assert np.flatnonzero(tokens.values == 0).tolist() == [1, 1 + cores]


@pytest.mark.parametrize("gap", [0, 2])
@pytest.mark.parametrize(
    ("shape", "rows"), [((5, 3), [[4], [-1], [0]]), ((2, 3, 4), [[[1, 2], [0, 0]]])]
)
def test_whole_slices_are_replaced(shape, rows, gap):
    """Apart from the oracle, since a card refuses the views that it would try."""
    acl, index = Acl(), torch.tensor(rows)
    storage = torch.randn(shape[0], shape[1] + gap, *shape[2:], generator=torch.manual_seed(0))
    view = storage[:, : shape[1]]
    updates = torch.randn(*index.shape[:-1], *shape[index.shape[-1] :])
    address = acl.upload(storage.numpy())
    cache = acl.describe(address, shape, "FLOAT", view.stride(), storage=storage.shape)
    given = (acl.tensor(each.numpy())[0] for each in (index, updates))
    assert acl.run("aclnnScatterNdUpdate", cache, *given) == 0
    view.copy_(_scatter_nd_update(view.clone(), index, updates))
    assert acl.download(address, storage.shape, "f4").tolist() == storage.tolist()


def test_sizes_beside_the_axis_count_by_their_product():
    updates = np.arange(6).reshape(1, 1, 2, 3)
    expected = [[[[0, 0]] * 3, [[0, 1], [2, 3], [4, 5]]]]
    data, start = Tensor("FLOAT", np.zeros((1, 2, 3, 2))), Tensor("INT64", [1])
    call("aclnnInplaceScatterUpdate", data, start, Tensor("FLOAT", updates), 1)
    assert data.values.tolist() == expected


@pytest.mark.parametrize(
    ("soc", "old", "rows", "updates", "expected"),
    [
        ("950", 1, [[0]], [7], 7),
        ("A2", [[1, 2], [3, 4]], [[1]], [[5, 6, 7], [8, 9, 0]], [[1, 2], [5, 6]]),
    ],
)
def test_rows_of_a_scalar_or_from_spare_updates(soc, old, rows, updates, expected):
    var, indices = Tensor("FLOAT", old), Tensor("INT64", rows)
    call("aclnnScatterNdUpdate", var, indices, Tensor("FLOAT", updates), soc=soc)
    assert var.values.tolist() == expected
