from functools import partial

import numpy as np
import pytest
import torch
from support.differential import T, differential, oracle
from support.library import Acl


def filtered(logits, p, k):
    """As vLLM's sampler."""
    values, order = logits.sort(stable=True)
    size = logits.shape[1]
    if k is not None:
        k = torch.where((k > 0) & (k < size), k, size).long()
        values = values.masked_fill(values < values.gather(1, size - k[:, None]), -torch.inf)
    if p is not None:
        unlikely = values.softmax(1).cumsum(1) <= 1 - p[:, None]
        unlikely[:, -1] = False
        values = values.masked_fill(unlikely, -torch.inf)
    return values.scatter(1, order, values)


def sampled(logits, ks, ps, q, min_ps, eps, wants_logits, guess, most, is_logits, wants_all):
    """An output that is not wanted keeps its ones."""
    kept = torch.full_like(logits, -torch.inf if is_logits else 0)
    chosen, all_tokens, all_chances = [], torch.zeros_like(logits).long(), torch.zeros_like(logits)
    for at, (row, k, p) in enumerate(zip(logits, ks.tolist(), ps, strict=True)):
        min_p = 0 if min_ps is None else min_ps[at]
        by_rank = 0 < k <= min(len(row), -(-most // 8) * 8)
        values, tokens = row, torch.arange(len(row))
        if by_rank or p < 1 or min_p >= 1:
            values, tokens = (
                x[: k if by_rank else None] for x in row.sort(descending=True, stable=True)
            )
        chances = values.softmax(0) if is_logits else values
        passes = ((chances.cumsum(0) - chances < p) | (p >= 1)) & (chances >= min_p * chances.max())
        if p <= 0 or min_p >= 1:
            passes = torch.arange(len(tokens)) == 0
        tokens, chances = tokens[passes], chances[passes]
        chances = chances.softmax(0) if p <= 0 and is_logits else chances
        noise = 1 if q is None else q[at, : len(tokens)] + eps
        chosen.append(tokens[(chances / noise).argmax()])
        kept[at, tokens] = row[tokens]
        all_tokens[at, : len(tokens)], all_chances[at, : len(tokens)] = tokens, chances
    results = torch.stack(chosen), kept, all_tokens, all_chances
    wanted = not wants_all, wants_logits, wants_all, wants_all
    return [x if want else torch.ones_like(x) for x, want in zip(results, wanted, strict=True)]


def sampled_v1(logits, ks, ps, q, eps, wants_logits, guess):
    return sampled(logits, ks, ps, q, None, eps, wants_logits, guess, 1024, True, False)[:2]


LOGITS, TIES = T(6, 12), T(values=[[1, 2, 2, 2, 0, 3]] * 6)
K, P = T(values=[3, 0, 9, 99, 5, -1]), T(values=[0.7, 0.9, 1, 1, 0, 1])
FIRST_K, FIRST_P = T(values=[3, 7, 9, 99, 5, -1]), T(values=[0.7, 0.9, 1, 1, 0.3, 1])
MIN_P, Q = T(values=[0, 0.5, 0.2, 0.1, 0, 1]), T(6, 12, low=0.001, high=1)

oracle = partial(oracle, dtypes="FLOAT BF16")  # FLOAT16 takes the path of BF16

test = differential(
    oracle(
        "aclnnApplyTopKTopP",
        lambda *arguments: torch.tensor([[-torch.inf, torch.nan, -torch.inf], [1, torch.inf, 2]]),
        (T(values=[[1, torch.nan, 2], [1, torch.inf, 2]]), T(values=[0.5, 0.5]), None),
    ),
    oracle(  # a probability that is 0 in FLOAT
        "aclnnApplyTopKTopP",
        lambda logits, p, k: filtered(logits.float(), p, k),
        (T(values=[[0, -200, -1, -50]]), T(values=[1]), None),
    ),
    oracle(
        "aclnnApplyTopKTopP",
        filtered,
        (LOGITS, P, K),
        (LOGITS, P, None),
        (TIES, None, K),
        (TIES, P, K),
    ),
    oracle(
        "aclnnTopKTopPSample",
        sampled_v1,
        (LOGITS, FIRST_K, FIRST_P, Q, 1e-8, True, 32),
        (LOGITS, T(values=[99] * 6), FIRST_P, None, 1e-8, False, 32),
        soc="A2",
    ),
    oracle(  # Row 0 has the chances 0.73 and 0.27, of which a second softmax makes 0.61 and 0.39.
        "aclnnTopKTopPSample",  # Row 1 reaches p with two tokens, and exceeds it with three.
        lambda logits, *rest: (
            torch.tensor([1, 2]),
            logits.masked_fill(torch.tensor([[0, 0, 1, 1], [0, 0, 0, 1]]).bool(), -torch.inf),
        ),
        (
            T(values=[[1, 0, -20, -20], [0, 0, 0, 0]]),
            T(values=[99, 4]),
            T(values=[0.875, 0.5]),
            T(values=[[2, 1, 1, 1], [4, 3, 2, 1]]),
            *(1e-8, True, 32),
        ),
        soc="A2",
    ),
    oracle(
        "aclnnTopKTopPSample",
        lambda logits, ks, ps, *rest: sampled_v1(logits, ks, torch.ones_like(ps), *rest),
        (LOGITS, K, T(values=[0] * 6), Q, 1e-8, True, 32),
        soc="A2",
        warns=("operator.unspecified",),
    ),
    oracle(
        "aclnnTopKTopPSampleV2",
        sampled,
        (LOGITS, K, P, Q, MIN_P, 0.1, True, 32, 1024, True, False),
        (LOGITS, K, P, None, MIN_P, 1e-8, False, 32, 2, True, True),
        (LOGITS, K, P, None, None, 1e-8, True, 32, 0, True, True),
        (T(6, 12, low=0, high=0.2), K, P, None, None, 1e-8, True, 32, 1024, False, True),
    ),
)


@pytest.mark.parametrize(
    ("soc", "p", "k", "is_in_place", "warns"),
    [
        ("950", 0.5, None, True, True),
        ("950", 0.5, None, False, False),
        ("950", 0.5, 0, True, True),
        ("950", None, 0, True, False),
        ("950", 0.5, 9000, True, False),
        ("A2", 0.5, 9000, True, True),
        ("A2", 0.5, 4096, True, False),
    ],
)
def test_top_p_in_place_is_reported_unless_k_leaves_few(soc, p, k, is_in_place, warns):
    acl, x = Acl(soc=soc), np.arange(5000, dtype=np.float32)[None]
    logits = acl.tensor(x)
    out, address = logits if is_in_place else acl.tensor(x)
    arrays = [
        None if each is None else np.array([each], kind) for each, kind in ((p, "f"), (k, "i"))
    ]
    limits = [None if each is None else acl.tensor(each)[0] for each in arrays]
    assert acl.run("aclnnApplyTopKTopP", logits[0], *limits, out) == 0
    expected = filtered(*(None if each is None else torch.tensor(each) for each in (x, *arrays)))
    np.testing.assert_array_equal(acl.download(address, x.shape, np.float32), expected)
    assert acl.rules == ["operator.unspecified"] * warns


@pytest.mark.parametrize(("rows", "warns"), [(128 * 40, False), (128 * 40 + 1, True)])
def test_the_first_sampler_reports_too_many_rows_for_its_cores(rows, warns):
    acl, x = Acl(soc="910B3"), np.tile(np.float16([0, 1]), (rows, 1))
    inputs = [acl.tensor(each)[0] for each in (x, np.ones(rows, "i"), np.ones(rows, "e"))]
    (chosen, address), (kept, _) = acl.tensor(np.zeros(rows, np.int64)), acl.tensor(x.astype("f"))
    assert acl.run("aclnnTopKTopPSample", *inputs, None, 1e-8, False, 32, chosen, kept) == 0
    np.testing.assert_array_equal(acl.download(address, rows, np.int64), 1)
    assert acl.rules == ["operator.unspecified"] * warns
