"""The warning for sums that a card rounds to 16 bits after each term."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from support.library import Acl

HALF = np.float16
# Adding 1 changes nothing from 2^8 in BF16, and from 2^11 in FLOAT16.
STALLS = {bfloat16: 256, HALF: 2048}
COUNT = 4096


def tensors(acl, *arrays):
    return [acl.tensor(each)[0] for each in arrays]


def zeros(*shape):
    return np.zeros(shape, np.int64)


def scatter(acl, out, terms):
    return acl.run("aclnnInplaceScatter", out, 0, *tensors(acl, zeros(*terms.shape), terms), 1)


def scatter_value(acl, out, terms):
    index = acl.tensor(zeros(*terms.shape))[0]
    return acl.run("aclnnInplaceScatterValue", out, 0, index, acl.scalar(1.0), 1)


def scatter_part(acl, out, terms):
    """src is larger than the index in a middle dimension."""
    given = tensors(acl, zeros(*terms.shape), terms.repeat(2, 1))
    return acl.run("aclnnScatterAdd", out, 0, *given, out)


def scatter_rows(acl, out, terms):
    count = len(terms)
    index = acl.describe(acl.upload(zeros(count)), terms.shape, "INT64", (1, 0), 0, (count,))
    return acl.run("aclnnInplaceScatter", out, 0, index, *tensors(acl, terms), 1)


def index_add(acl, out, terms, dim=0):
    given = tensors(acl, zeros(len(terms)), terms)
    return acl.run("aclnnIndexAdd", out, dim, *given, acl.scalar(1.0), out)


def index_add_from_end(acl, out, terms):
    return index_add(acl, out, terms, -terms.ndim)


def index_add_v2(acl, out, terms):
    given = tensors(acl, zeros(len(terms)), terms)
    return acl.run("aclnnIndexAddV2", out, -terms.ndim, *given, acl.scalar(1.0), 1, out)


def put(acl, out, terms):
    return acl.run("aclnnInplacePut", out, *tensors(acl, zeros(len(terms)), terms), True)


def tf_positions(acl, out, terms):
    return acl.run("aclnnTfScatterAdd", out, *tensors(acl, zeros(len(terms)), terms))


def tf_rows(acl, out, terms):
    return acl.run("aclnnTfScatterAdd", out, *tensors(acl, zeros(len(terms), 1), terms))


def warnings_of(acl):
    """The vendor does not list these operators for the 310P."""
    assert set(acl.rules) <= {"operator.unspecified", "product.unlisted"}
    return [each["message"] for each in acl.findings if each["rule"] == "operator.unspecified"]


DEFAULT, DETERMINISTIC = False, True


@pytest.mark.parametrize(
    ("add", "soc", "mode", "dtype", "shape", "warns"),
    [
        (scatter, "950", DEFAULT, bfloat16, (2,), True),
        (scatter, "950", DETERMINISTIC, HALF, (2, 3), True),
        (scatter, "950", DEFAULT, np.float32, (2,), False),
        (scatter, None, DEFAULT, bfloat16, (2,), False),
        (scatter, "A2", DEFAULT, HALF, (2, 2, 3), False),
        (scatter, "310P", DEFAULT, HALF, (2,), True),
        (scatter_value, "950", DEFAULT, HALF, (2,), True),
        (scatter_part, "A2", DEFAULT, HALF, (2, 2, 3), True),
        (scatter_part, "A2", DEFAULT, bfloat16, (2, 2, 3), False),
        (scatter_rows, "950", DEFAULT, bfloat16, (410, 2), True),
        (scatter_rows, "950", DEFAULT, bfloat16, (409, 2), False),
        (scatter_rows, "950", DETERMINISTIC, bfloat16, (410, 2), False),
        (index_add, "950", DEFAULT, bfloat16, (820, 2), True),
        (index_add, "950", DEFAULT, bfloat16, (819, 2), False),
        (index_add, "950", DETERMINISTIC, bfloat16, (820, 40), False),
        (index_add, "A2", DEFAULT, HALF, (820, 2), False),
        (index_add_from_end, "950", DETERMINISTIC, HALF, (2, 40), True),
        (index_add_from_end, "950", DETERMINISTIC, HALF, (820, 2), False),
        (index_add_v2, "950", DEFAULT, bfloat16, (820, 2), False),
        (index_add_v2, "950", DETERMINISTIC, bfloat16, (2, 40), True),
        (put, "950", DEFAULT, HALF, (820,), True),
        (put, "950", DEFAULT, HALF, (819,), False),
        (put, "950", DETERMINISTIC, HALF, (820,), False),
        (put, "A2", DEFAULT, HALF, (820,), False),
        (tf_positions, "950", DEFAULT, HALF, (410, 2), True),
        (tf_positions, "950", DEFAULT, HALF, (409, 2), False),
        (tf_positions, "950", DEFAULT, bfloat16, (410, 2), False),
        (tf_rows, "950", DEFAULT, HALF, (820, 63), True),
        (tf_rows, "950", DEFAULT, HALF, (819, 63), False),
        (tf_rows, "950", DEFAULT, HALF, (820, 64), False),
    ],
)
def test_many_ones_for_one_place(add, soc, mode, dtype, shape, warns):
    acl = Acl(soc=soc) if soc else Acl()
    acl.ok("aclrtSetSysParamOpt", 0, mode)
    expected = np.zeros(shape, dtype)
    out, address = acl.tensor(expected)
    assert add(acl, out, np.ones((COUNT, *shape[1:]), dtype)) == 0
    expected[0] = COUNT
    assert acl.download(address, shape, dtype).tobytes() == expected.tobytes()
    found = warnings_of(acl)
    assert len(found) == warns
    assert all(f"gives {STALLS[dtype]} for a sum of {COUNT}" in each for each in found)


@pytest.mark.parametrize(
    ("dtype", "old", "terms", "warns"),
    [
        (bfloat16, 0, [1] * 284, False),  # 28 are lost, which is under a tenth
        (bfloat16, 0, [1] * 285, True),
        (bfloat16, 256, [1] * 28, False),
        (bfloat16, 256, [1] * 29, True),
        (bfloat16, 0, [1, -1] * 2000, False),
        (bfloat16, 0, np.random.default_rng(0).normal(size=4000), False),
        (bfloat16, 0, [np.nan] + [1] * 1000, False),
        (HALF, 0, [1] * 2000, False),
        (HALF, 0, [100] * 1000, False),  # infinite either way
    ],
)
def test_only_a_great_loss_is_reported(dtype, old, terms, warns):
    acl = Acl(soc="950")
    assert scatter(acl, *tensors(acl, np.array([old], dtype)), np.array(terms, dtype)) == 0
    assert len(warnings_of(acl)) == warns


def test_the_warning_is_about_the_place_that_suffers():
    acl = Acl(soc="950")
    index = np.repeat([3, 0, 2, 1], [2, 3, 600, 100])
    out, terms = np.zeros(4, bfloat16), np.ones(index.size, bfloat16)
    out, index, terms = tensors(acl, out, index, terms)
    assert acl.run("aclnnInplaceScatter", out, 0, index, terms, 1) == 0
    (message,) = warnings_of(acl)
    assert "selfRef gets 600 terms" in message
    assert "gives 256 for a sum of 600" in message
