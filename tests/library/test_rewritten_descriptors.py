"""A card's phase 1 rewrites some inputs' descriptors, which then fail in a second call."""

import pytest
from support.error_cases import Caller, Case, _alternatives, changed
from support.headers import operator_parameters
from support.library import Acl, int64s

TURNED = "@FRACTAL_NZ/strides[1,64]/storage"
HALVES = "self=FLOAT16[2,64] out=FLOAT16[2,32] mat2=FLOAT16[64,32]"
BYTES = "x1=INT8[3,64] out=FLOAT16[3,32] x2=INT8[64,32]"
GELU = 'x1Scale=FLOAT[3] x2Scale=FLOAT[32] fusedOpType="gelu_erf"'
IMAGE = "self=FLOAT[1,1,2,2]@NCHW out=FLOAT[1,1,{0},{0}]@NCHW outputSize=[{0},{0}]"
ROWS = "self,src,out=FLOAT[2,3] index=INT64[2,3]/strides[1,0]/storage[2]"
ROUTING = (
    "x=INT8[6,192] w=INT32[2,192,16] scaleOptional=INT64[2,1,128] biasOptional=FLOAT[2,128] "
    "pertokenScaleOptional,logitOptional=FLOAT[6] groupListOptional=INT64[2] "
    "rowIndexOptional=INT64[6] y=FLOAT[3,128]"
)
GATED = (
    "x=INT8[6,64] weight={}@FRACTAL_NZ/storage[2,1,4,16,8] bias=FLOAT[2,64] groupList=INT64[2] "
    "weightScale=UINT64[2,64] xScale,outputScale=FLOAT[6] output=INT8[6,32]"
)
PREPROCESSED = (
    "weight=FLOAT4_E2M1[64,16]/strides[1,64] xDtype=FLOAT8_E4M3FN xScaleDtype=FLOAT8_E8M0 "
    "weightScale,outWeightScale=FLOAT8_E8M0[1,16,2]/strides[2,2,1] kGroupSize=32 "
    "outWeight=FLOAT4_E2M1[64,16]@FRACTAL_NZ_C0_32/storage[2,1,16,32]"
)


def described(soc, operator, text):
    caller = Caller(soc)
    caller.acl = Acl(soc=soc)  # with the checks on
    ((_, settings),) = _alternatives(text.split())
    given = changed(Case("", operator, soc, {}), settings).arguments
    parameters = operator_parameters()[operator].items()
    return caller.acl, [caller._argument(kind, given.get(name), False) for name, kind in parameters]


@pytest.mark.parametrize(
    ("soc", "operator", "text", "warns"),
    [
        ("950", "aclnnMatmulWeightNz", f"{HALVES}{TURNED}[4,2,16,16]", True),
        ("950", "aclnnMatmulWeightNz", f"{HALVES}@FRACTAL_NZ/storage[2,4,16,16]", False),
        ("A2", "aclnnQuantMatmulWeightNz", f"{BYTES}{TURNED}[2,2,16,32] x2Scale=UINT64[32]", True),
        ("A2", "aclnnFusedQuantMatmulWeightNz", f"{BYTES}{TURNED}[2,2,16,32] {GELU}", True),
        ("A2", "aclnnQuantMatmulV2", f"{BYTES} deqScale=UINT64[32]", True),
        ("A2", "aclnnAdaptiveAvgPool2d", IMAGE.format(1), True),
        ("A2", "aclnnAdaptiveAvgPool2d", IMAGE.format(2), False),
        ("950", "aclnnAdaptiveAvgPool2d", IMAGE.format(1), False),
        ("A2", "aclnnGroupedMatmulFinalizeRouting", ROUTING, True),
        ("A2", "aclnnGroupedMatmulSwigluQuantWeightNZ", GATED.format("INT32[2,64,8]"), True),
        ("A2", "aclnnGroupedMatmulSwigluQuantWeightNZ", GATED.format("INT32[2,1,4,16,8]"), False),
        ("950", "aclnnWeightQuantPreprocess", PREPROCESSED, True),
        ("A2", "aclnnScatterAdd", ROWS, True),
        ("950", "aclnnScatterAdd", ROWS, False),
    ],
)
def test_only_the_second_call_warns(soc, operator, text, warns):
    acl, arguments = described(soc, operator, text)
    assert (acl.prepare(operator, *arguments)[0], acl.rules) == (0, [])
    assert acl.prepare(operator, *arguments)[0] == 0
    assert acl.rules == ["operator.unspecified"] * warns


def test_a_descriptor_that_is_initialised_again_is_new():
    acl, arguments = described("A2", "aclnnAdaptiveAvgPool2d", IMAGE.format(1))
    shape = int64s([1, 1, 2, 2])
    for _ in range(2):
        assert acl.prepare("aclnnAdaptiveAvgPool2d", *arguments)[0] == 0
        acl.ok("aclInitTensor", arguments[0], shape, 4, 0, None, 0, 0, shape, 4, None)
    assert acl.rules == []
