"""Calls of the rotary table and the delta rule for which a card leaves a result undefined."""

import numpy as np
import pytest
from support.library import Acl
from support.low_bits import Tensor
from support.named_calls import fetched, run


def ones(*shape):
    return Tensor("BF16", np.ones(shape))


@pytest.mark.parametrize(
    ("soc", "sections", "warns"),
    [("950", [16] * 4, True), ("950", [16, 24, 24], False), ("A2", [16] * 4, False)],
)
def test_a_fourth_section_of_angles(soc, sections, warns):
    acl, names = Acl(soc=soc), ("queryIn", "keyIn", "cosSinCache", "queryOut", "keyOut")
    given = {each: ones(1, 128) for each in names}
    given["positions"] = Tensor("INT64", [[0]] * len(sections))
    run(acl, "aclnnRopeWithSinCosCache", **given, mropeSection=sections, headSize=128)
    assert ["four sections" in each["message"] for each in acl.findings] == [True] * warns


@pytest.mark.parametrize("soc", ["A2", "950"])
@pytest.mark.parametrize(("lengths", "warns"), [([2, 0], True), ([1, 1], False)])
def test_the_final_state_of_an_empty_sequence(soc, lengths, warns):
    acl = Acl(soc=soc)
    given = {each: ones(2, 1, 4) for each in ("query", "key", "value", "out")}
    given |= {"beta": ones(2, 1), "actualSeqLengths": Tensor("INT32", lengths)}
    given |= {"initialState": ones(2, 1, 4, 4), "finalState": Tensor("BF16", shape=(2, 1, 4, 4))}
    run(acl, "aclnnChunkGatedDeltaRule", **given, scaleValue=1.0)
    assert (fetched(acl, given["finalState"])[1] == (1 if warns else 1 + (1 - 4))).all()
    assert ["Lengths[1] is 0" in each["message"] for each in acl.findings] == [True] * warns
