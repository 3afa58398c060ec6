"""The declarations against the catalogue of the vendor's operators, where it is present."""

import pytest
from support.status_cases import CATALOG, catalogued, outcomes

from aclnn_emu._ops import all_operators

pytestmark = pytest.mark.skipif(not CATALOG.is_dir(), reason="needs the operator catalogue")

# torch_npu calls these, but no header or page has their prototypes.
UNCATALOGUED = {
    "aclnnCoalesceSparse",
    "aclnnKvQuantSparseFlashAttention",
    "aclnnKvQuantSparseFlashAttentionV2",
    "aclnnLessScalar",
    "aclnnMoeReRouting",
    "aclnnROIAlign",
    "aclnnROIAlignBackward",
}
# The operator, the status that a test of the vendor's expects, and ours. Each is one case.
KNOWN_MISMATCHES = [
    ("aclnnAdaLayerNormBackward", 0, 161002),  # scale lacks a batch axis; the source refuses too
    ("aclnnApplyTopKTopP", 161001, 0),  # k is null, which the source and torch_npu allow
    ("aclnnIm2col", 0, 561103),  # COMPLEX32 is left out
    ("aclnnInplaceAtan2", 0, 161002),  # the result is larger than selfRef
    ("aclnnInplaceFillDiagonal", 161002, 0),  # BF16 on A2
    ("aclnnInplaceTriu", 161002, 0),  # BF16 on A2
    ("aclnnMatmulAllReduce", 161002, 0),  # m is 0, which the source and its own test allow
    ("aclnnMaximum", 161002, 0),  # FLOAT and BF16 into BF16 on A2
    ("aclnnTriu", 161002, 0),  # BF16 on A2
    ("aclnnUpsampleBilinear2dBackwardV2", 161002, 0),  # FLOAT16 in NHWC on A2
]
# The vendor's unit tests run no tiling and no final copy. On a card, those refuse these calls.
KNOWN_MISMATCHES += [
    *[("aclnnAllGatherMatmul", 0, 561002)] * 3,  # commTurn is not 0, as in the next three
    *[("aclnnMatmulAllReduce", 0, 561002)] * 3,
    ("aclnnMatmulAllReduceAddRmsNorm", 0, 561002),
    ("aclnnMatmulReduceScatter", 0, 561002),
    *[("aclnnDynamicQuantV2", 0, 561103)] * 2,  # one row of smoothing for eight groups
    ("aclnnGridSampler3DBackward", 0, 561103),  # NDHWC into NCDHW
    ("aclnnGroupNormSiluQuant", 0, 561103),  # 4 elements in a channel
    *[("aclnnRotateQuant", 0, 561103)] * 2,  # 64 channels on A2
]


def test_prototypes_headers_and_products_are_the_vendors():
    listed = catalogued()
    differing = {}
    assert all_operators().keys() - listed.keys() == UNCATALOGUED
    for name in all_operators().keys() - UNCATALOGUED:
        operator, entry = all_operators()[name], listed[name]
        ours = [(each.c_type.replace(" *", "*"), each.name) for each in operator.parameters]
        theirs = [(each["type"], each["name"]) for each in entry["params"]]
        if ("aclnnop/" + operator.header, ours) != (entry["header"], theirs):
            differing[name] = (entry["header"], theirs)
        marked = entry.get("products", {})
        if any((family in operator.products) != is_listed for family, is_listed in marked.items()):
            differing[name, "products"] = [family for family in marked if marked[family]]
    listing = "\n".join(f"{name}: {wanted}" for name, wanted in differing.items())
    assert not differing, listing


def test_phase_one_returns_the_vendors_statuses():
    """A mismatch that is mended fails too, until it leaves the list."""
    found = [(case["op"], case["status"], status) for case, status, _ in outcomes()]
    assert sorted(each for each in found if each[1] != each[2]) == sorted(KNOWN_MISMATCHES)
