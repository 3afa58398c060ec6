"""Joining results of attention: rows without keys, and the edges of TND's sequences."""

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, placed, run


def test_a_row_without_keys_in_any_part_has_no_logarithm(acl):
    logarithms = [Tensor("FLOAT", [np.inf, 1]), Tensor("FLOAT", [-np.inf, np.inf])]
    parts = [Tensor("FLOAT", np.ones((2, 8))) for _ in logarithms]
    out, total = Tensor("FLOAT", shape=(2, 8)), Tensor("FLOAT", shape=(2,))
    lse, local = (
        acl.tensor_list([placed(acl, x).handle for x in xs]) for xs in (logarithms, parts)
    )
    run(acl, "aclnnAttentionUpdate", lse=lse, localOut=local, updateType=1, out=out, lseOut=total)
    np.testing.assert_array_equal(fetched(acl, total), [np.nan, 1])


@pytest.mark.parametrize(("count", "value", "logarithm"), [(16, np.nan, np.nan), (17, 0, -1e38)])
def test_a2_gives_zeros_to_a_row_without_keys_in_many_parts(count, value, logarithm):
    acl, parts = Acl(soc="A2"), ([np.inf], np.ones((1, 8)))
    lse, local = (acl.tensor_list([placed(acl, Tensor("FLOAT", x)).handle] * count) for x in parts)
    out, total = Tensor("FLOAT", shape=(1, 8)), Tensor("FLOAT", shape=(1,))
    run(acl, "aclnnAttentionUpdate", lse=lse, localOut=local, updateType=1, out=out, lseOut=total)
    np.testing.assert_array_equal(fetched(acl, out), np.full((1, 8), value))
    np.testing.assert_array_equal(fetched(acl, total), np.float32([logarithm]))


def shares(acl, edges, layout, shape=(3, 2, 8)):
    """Of the current part, for three tokens of two heads. They are stored in rising order."""
    rising = np.arange(1, 7).repeat(8).reshape(shape)
    given = {"prevSoftmaxSum": 8 - rising, "curSoftmaxSum": rising}
    for name in ("prevSoftmaxMax", "curSoftmaxMax", "softmaxMaxOut", "softmaxSumOut"):
        given[name] = np.zeros(shape)
    for name, value in (("prevAttnOut", 0), ("curAttnOut", 8), ("attnOutOut", 0)):
        given[name] = np.full((3, 2, 64), value)
    tensors = {name: Tensor("FLOAT", each) for name, each in given.items()}
    run(
        acl,
        "aclnnRingAttentionUpdateV2",
        **tensors,
        actualSeqQlenOptional=Tensor("INT64", edges),
        inputLayoutOptional="TND",
        inputSoftmaxLayoutOptional=layout,
    )
    return fetched(acl, tensors["attnOutOut"])[..., 0].tolist()


def test_statistics_by_token_need_no_edges(acl):
    assert (shares(acl, [9, 0], "TND"), acl.rules) == ([[1, 2], [3, 4], [5, 6]], [])


def test_a2_takes_statistics_whose_shape_has_the_heads_first():
    assert shares(Acl(soc="A2"), [0, 3], "", (2, 3, 8)) == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize("edges", [[1, 3], [0, 2]])
def test_edges_that_leave_tokens_out_get_a_warning(acl, edges):
    shares(acl, edges, "")
    assert acl.rules == ["operator.unspecified"]
