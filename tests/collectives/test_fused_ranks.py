"""The limits of the fused operators that a communicator of two ranks cannot show.

The cases have the form of tests/errors, and the statuses are those of the vendor's tilings.
"""

import ctypes

import pytest
from support.error_cases import Caller, read
from support.library import Acl
from support.ranks import config, words

SUMMING = 'group="all" reduceOp="sum" streamMode=1'
PLACED = 'expertIds=INT32[1,1] groupEp="all" sharedExpertNum=1'
SENT = f"{PLACED} dynamicScales*,expandScales*=FLOAT[16] tpRecvCounts*=INT32[1]"
CASES = {
    3: f"""
aclnnMatmulAllReduce x1,x2,output=FLOAT16[6,6] {SUMMING}
  soc=950 -> 561002 group has 3 ranks
aclnnMatmulAlltoAll x1,x2=FLOAT16[6,6] output=FLOAT16[18,2] group="all"
  soc=A3 -> 561002 group has 3 ranks
aclnnAlltoAllvGroupedMatMul gmmX,gmmY=BF16[3,8] gmmWeight=BF16[1,8,8] group="all" epWorldSize=3 \
sendCounts,recvCounts=[1,1,1]
  soc=950 -> 561002 32, 64, 128]
aclnnQuantAllReduce x=INT8[3,1024] scales=FLOAT[3,8] output=BF16[3,1024] group="all" reduceOp="sum"
  soc=950 -> 561002 group has 3 ranks
""",
    8: f"""
aclnnMoeDistributeDispatch {SENT.replace("*", "")} epWorldSize=8 moeExpertNum=8 x=BF16[1,7168] \
expandX=BF16[8,7168] expandIdx=INT32[1] expertTokenNums=INT64[1] epRecvCounts=INT32[200]
  soc=A2 -> 0
  soc=A3 -> 0
  moeExpertNum=200 expertTokenNums=[25] -> 561002 a rank's experts is 25
  x=[1,7200] expandX=[8,7200] -> 561002 the hidden size is 7200
  soc=A3 sharedExpertRankNum=3 moeExpertNum=5 -> 561002 it must divide 8
  groupTp="other" -> 0
aclnnMoeDistributeCombine {PLACED} epWorldSize=8 moeExpertNum=8 expandX=BF16[8,32] x=BF16[1,32] \
expandIdx=INT32[1] epSendCounts=INT32[8] expertScales=FLOAT[1,1]
  groupTp="other" -> 0
""",
    16: f"""
aclnnMatmulReduceScatter x1=FLOAT16[16,256] x2=FLOAT16[256,8] output=FLOAT16[1,8] {SUMMING}
  soc=A2 -> 561002 group has 16 ranks
  soc=A3 -> 0
aclnnMatmulReduceScatterV2 x1=FLOAT16[16,256] x2=FLOAT16[256,8] output=FLOAT16[1,8] {SUMMING}
  soc=A3 commMode="aiv" -> 561002 group has 16 ranks
aclnnMoeDistributeDispatchV3 {SENT.replace("*", "Out")} epWorldSize=16 moeExpertNum=16 \
x=BF16[1,32] expandXOut=BF16[16,32] assistInfoForCombineOut=INT32[2048] commAlg="hierarchy" \
expertTokenNumsOut=INT64[1] epRecvCountsOut=INT32[80] expertScalesOptional=FLOAT[1,1]
  soc=A2 -> 0
  soc=A3 -> 0
  commAlg="fullmesh_v1" -> 561002 commAlg is "fullmesh_v1"
  expertScalesOptional=null -> 561002 expertScalesOptional is null
  soc=A3 epRecvCountsOut=[79] -> 561002 it must hold 80
  epRecvCountsOut=[47] -> 561002 it must hold 48
  xActiveMaskOptional=BOOL[2] -> 561002 xActiveMaskOptional has shape
  soc=A3 sharedExpertNum=2 -> 561002 cannot hold 2 shared experts
  soc=A3 globalBs=32 -> 561002 globalBs, with commAlg
  soc=A3 zeroExpertNum|sharedExpertRankNum=1 -> 561002 $
aclnnMoeDistributeCombineV2 {PLACED} epWorldSize=16 moeExpertNum=16 expandX=BF16[16,32] \
assistInfoForCombine=INT32[2048] epSendCounts=INT32[80] expertScales=FLOAT[1,1] xOut=BF16[1,32] \
commQuantMode=2 expandScalesOptional=FLOAT[16]
  commAlg="hierarchy" -> 0
  commAlg="hierarchy" expandScalesOptional=null -> 561002 expandScalesOptional is null
  commAlg="fullmesh" -> 561002 commQuantMode is 2
  soc=A3 commAlg="hierarchy" expandScalesOptional=null -> 561002 expandScalesOptional is null
""",
}


class Member(Caller):
    """Rank 0 of a communicator named "all"."""

    def __init__(self, soc, size):
        self.size = size
        super().__init__(soc)

    def _start(self):
        self.acl, self._tensors = Acl(soc=self.soc, checks="none", devices=self.size), {}
        comms, ids = words([0] * self.size), (ctypes.c_int32 * self.size)(*range(self.size))
        self.acl.ok("HcclCommInitAll", self.size, ids, comms)
        named = comms, self.size, ids, 1, 0, config("all"), words([0])
        self.acl.ok("HcclCreateSubCommConfig", *named)


def changes(size, folder):
    """A line at the margin is only what the others start from."""
    table = folder / "cases.txt"
    table.write_text(CASES[size])
    lines = CASES[size].splitlines()
    return [case for case in read(table) if lines[int(case.place.split(":")[1]) - 1][0] == " "]


@pytest.mark.parametrize("size", CASES)
def test_limits_that_depend_on_the_number_of_ranks(size, tmp_path):
    for case in changes(size, tmp_path):
        status, message = Member(case.soc, size).attempt(case)
        assert status == case.status, (case.place, message)
        assert case.words in message


def test_the_environment_can_ask_an_a2_for_layers(tmp_path, monkeypatch):
    monkeypatch.setenv("HCCL_INTRA_PCIE_ENABLE", "1")
    monkeypatch.setenv("HCCL_INTRA_ROCE_ENABLE", "0")
    case = next(each for each in changes(16, tmp_path) if "commQuantMode" in each.words)
    unnamed = case._replace(arguments=case.arguments | {"commAlg": None})
    assert Member("A2", 16).attempt(unnamed)[0] == 0
