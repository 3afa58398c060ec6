"""What each call refuses. A `-` stands for a null pointer, and the rest are numbers or names."""

import ctypes
import json
import struct

import numpy as np
import pytest
from support.library import Acl
from support.ranks import config, words

PARA, PTR, NOT_SUPPORT, RUNTIME = 1, 2, 5, 15
CODES = {"INT8": 0, "INT16": 1, "FP32": 4, "INT64": 5, "UINT8": 7, "FP64": 10, "BFP16": 11}
CODES |= {"INT128": 12, "HIF8": 14, "SUM": 0, "PROD": 1, "MAX": 2, "-": None, "HUGE": 1 << 35}
CASES = f"""
950 0 AllReduce - - 0 INT128 9 - -
950 0 Send - 0 INT128 9 - -
950 0 AlltoAll - 0 FP32 - 0 FP32 - -
950 0 BatchSendRecv - 0 - -
950 0 AllGatherV - 0 - zeros zeros INT128 comm stream
950 0 ReduceScatterV - zeros zeros - 0 INT128 SUM comm stream
950 {PTR} AllReduce - b 1 FP32 SUM comm stream
950 {PTR} AllReduce a - 1 FP32 SUM comm stream
950 {PTR} AllReduce a b 1 FP32 SUM - stream
950 {PTR} AllReduce a b 1 FP32 SUM comm -
950 {PTR} Scatter - b 1 FP32 0 comm stream
950 {PTR} AllGatherV a 1 - ones zeros FP32 comm stream
950 {PTR} AlltoAllV a - zeros FP32 b ones zeros FP32 comm stream
950 {PTR} BatchSendRecv null_item 1 comm stream
950 {PTR} Barrier - stream
950 {PARA} AllReduce a b HUGE FP32 SUM comm stream
950 {PARA} AllReduce a b 1 FP32 SUM stream stream
950 {PARA} AllReduce a b 1 FP32 SUM other_comm stream
950 {PARA} Broadcast a 1 FP32 2 comm stream
950 {PARA} Reduce a b 1 FP32 SUM 2 comm stream
950 {PARA} Recv a 1 FP32 2 comm stream
950 {PARA} AlltoAll a 1 FP32 a 1 FP32 comm stream
950 {PARA} AlltoAll a 1 FP32 b 2 FP32 comm stream
950 {PARA} AlltoAll a 1 FP32 b 1 INT8 comm stream
950 {PARA} AlltoAllV a ones zeros FP32 a ones zeros FP32 comm stream
950 {PARA} AlltoAllVC a ones FP32 a FP32 comm stream
950 {PARA} BatchSendRecv own_item 1 comm stream
950 {RUNTIME} Barrier comm comm
950 {NOT_SUPPORT} Send a 1 FP32 0 comm stream
950 {NOT_SUPPORT} Recv a 1 FP32 0 comm stream
950 {NOT_SUPPORT} AllGather a b 1 INT128 comm stream
950 {NOT_SUPPORT} AllReduce a b 1 UINT8 SUM comm stream
950 {NOT_SUPPORT} AllReduce a b 1 INT16 PROD comm stream
950 {NOT_SUPPORT} AllReduce a b 1 BFP16 PROD comm stream
950 {NOT_SUPPORT} AllReduce a b 1 FP32 255 comm stream
950 0 AllReduce a b 1 FP64 MAX comm stream
A2 {NOT_SUPPORT} AllReduce a b 1 FP64 MAX comm stream
950 0 AllGather a b 1 HIF8 comm stream
A3 {NOT_SUPPORT} AllGather a b 1 HIF8 comm stream
A3 0 ReduceScatterV a ones zeros b 1 INT64 SUM comm stream
A2 {NOT_SUPPORT} ReduceScatterV a ones zeros b 1 INT64 SUM comm stream
A3 {NOT_SUPPORT} ReduceScatterV a ones zeros b 1 FP32 PROD comm stream
910 {NOT_SUPPORT} AllGather a b 1 BFP16 comm stream
910 {NOT_SUPPORT} AllGatherV a 1 b ones zeros FP32 comm stream
310P {NOT_SUPPORT} Broadcast a 1 FP32 0 comm stream
310P {NOT_SUPPORT} AllReduce a b 1 INT16 MAX comm stream
950 {PTR} GetRootInfo -
950 {PTR} CommInitRootInfo 1 - 0 out
950 {PTR} CommInitRootInfo 1 root 0 -
950 {PTR} CommInitRootInfoConfig 1 root 0 - out
950 {PARA} CommInitRootInfo 0 root 0 out
950 {PARA} CommInitRootInfo 2 root 2 out
950 {PARA} CommInitRootInfo 1 zeros 0 out
950 {NOT_SUPPORT} CommInitRootInfo 1 foreign_root 0 out
950 {PARA} CommInitRootInfoConfig 1 root 0 zeros out
950 0 CommInitRootInfoConfig 1 root 0 config out
950 {PARA} CommInitAll 3 zeros out
950 {PARA} CommInitAll 2 zeros out
950 {PTR} CommInitAll 2 - out
950 {PARA} CreateSubCommConfig parent 2 zeros 1 0 config out
950 {PARA} CreateSubCommConfig parent 1 ones 1 0 config out
950 0 CreateSubCommConfig - 0 - 4294967295 0 - out
950 {PARA} CommGetHandleWithName root out
950 {PTR} CommDestroy -
950 {PTR} GetRankSize comm -
950 {NOT_SUPPORT} GroupEnd
"""


def world(soc):
    acl, comms = Acl(soc=soc, devices=2), words([0, 0])
    acl.ok("HcclCommInitAll", 2, struct.pack("ii", 0, 1), comms)
    acl.ok("HcclGetRootInfo", root := ctypes.create_string_buffer(4108))
    a, b = (acl.upload(np.zeros(16)) for _ in range(2))
    return acl, CODES | {
        "a": a,
        "b": b,
        "comm": comms[0],
        "other_comm": comms[1],
        "parent": comms,
        "stream": acl.make("aclrtCreateStream"),
        "zeros": words([0] * 600),
        "ones": words([1] * 4),
        "out": words([0, 0]),
        "root": root,
        "foreign_root": root.raw[:12] + b"0" * 16 + root.raw[28:],
        "config": config(),
        "null_item": struct.pack("i4xQQiI", 0, 0, 1, 4, 1),
        "own_item": struct.pack("i4xQQiI", 0, a, 1, 4, 0),
    }


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_a_call_gets_the_vendors_status(case):
    soc, status, function, *arguments = case.split()
    acl, names = world(soc)
    values = [names[each] if each in names else int(each) for each in arguments]
    assert getattr(acl, f"Hccl{function}")(*values) == int(status)
    assert len(acl.findings) == (status != "0")


@pytest.mark.parametrize(
    ("text", "status", "word"),
    [
        (None, PARA, "No such file"),
        ("{", PARA, "line 1"),
        ("[" * 100_000, PARA, "recursion"),
        (" " * (2 << 20), PARA, "larger than"),
        ('{"server_list": []}', PARA, "rank_id"),
        ('{"rank_list": [{"rank_id": 1e999}]}', PARA, "infinity"),
        ('{"rank_list": [{"rank_id": 1}]}', PARA, "count from 0"),
        (json.dumps({"server_list": [{}, {}]}), NOT_SUPPORT, "2 servers"),
    ],
    ids=range(8),
)
def test_a_bad_rank_table_is_refused_with_its_fault(acl, text, status, word, tmp_path):
    if text:
        (tmp_path / "table").write_text(text)
    assert acl.HcclCommInitClusterInfo(bytes(tmp_path / "table"), 0, words([0])) == status
    assert word in acl.findings[0]["message"]


def test_a_communicator_needs_a_device_and_a_product_with_hccl():
    acl, root = Acl(start=False), ctypes.create_string_buffer(4108)
    acl.ok("HcclGetRootInfo", root)
    assert acl.HcclCommInitRootInfo(1, root, 0, words([0])) == RUNTIME
    assert Acl(soc="310B").HcclCommInitRootInfo(1, root, 0, words([0])) == NOT_SUPPORT


def test_a_destroyed_communicator_is_named_and_a_kept_one_leaks():
    acl, names = world("950")
    acl.ok("HcclCommDestroy", names["comm"])
    assert acl.HcclBarrier(names["comm"], names["stream"]) == PARA
    acl.finish()
    messages = "\n".join(finding["message"] for finding in acl.findings)
    assert "communicator #1, which HcclCommDestroy destroyed" in messages
    assert "communicator #2 (an HcclComm) is never destroyed" in messages


def test_a_status_has_a_text(acl):
    texts = [ctypes.string_at(acl.HcclGetErrorString(code)) for code in (0, 9, 99)]
    assert texts == [b"no error", b"HCCL_E_TIMEOUT", b"unknown error"]
