"""Repeatable executors, captured models, and teardown."""

import ctypes
import itertools

import numpy as np
from runtime.scene import Scene
from support.library import D2D, H2D, Acl


def floats(s, address, count=2):
    return s.download(address, count, np.float32).tolist()


def test_a_repeatable_executor_follows_new_addresses(s):
    (source, _), (out, first_out) = (s.acl.tensor(np.float32([2, 3])) for _ in range(2))
    _, size, executor = s.prepare("aclnnMul", source, source, out)
    s.ok("aclSetAclOpExecutorRepeatable", executor)
    s.ok("aclnnMul", s.workspace, size, executor, s.stream)
    s.ok("aclSetInputTensorAddr", executor, 0, source, first_out)
    s.ok("aclSetOutputTensorAddr", executor, 0, out, s.block)
    s.ok("aclnnMul", s.workspace, size, executor, s.stream)
    s.ok("aclDestroyAclOpExecutor", executor)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert (floats(s, first_out), floats(s, s.block), s.rules) == ([4, 9], [16, 81], [])


def test_a_capture_runs_only_when_replayed_and_reads_its_sources_then(s):
    tensor, copy = s.tensor, s.upload(np.zeros(2, np.float32))
    s.ok("aclrtMemcpyAsync", s.block, 8, s.pinned, 8, H2D, s.capturing)
    s.launch("aclnnMul", tensor, tensor, tensor, stream=s.stream)
    s.ok("aclDestroyTensor", tensor)
    s.ok("aclrtRecordEvent", s.ex, s.stream)
    s.ok("aclrtStreamWaitEvent", s.side, s.ex)
    s.ok("aclrtMemcpyAsync", copy, 8, s.block, 8, D2D, s.side)
    s.ok("aclrtRecordEvent", s.ex, s.side)
    s.ok("aclrtStreamWaitEvent", s.stream, s.ex)
    model = s.ask("aclmdlRICaptureEnd", s.stream, kind=ctypes.c_void_p)
    assert floats(s, copy) == [0, 0]
    for value in (3, 5):
        ctypes.memmove(s.pinned, np.float32([value, 2]).tobytes(), 8)
        s.ok("aclmdlRIExecuteAsync", model, None)
        s.ok("aclrtSynchronizeStream", None)
        assert floats(s, copy) == [value**2, 4]
    s.ok("aclmdlRIDestroy", model)
    assert s.rules == []


def test_a_task_group_can_be_replaced(s):
    block = s.block
    s.ok("aclmdlRICaptureTaskGrpBegin", s.capturing)
    s.ok("aclrtMemsetAsync", block, 8, 1, 8, s.stream)
    group = s.ask("aclmdlRICaptureTaskGrpEnd", s.stream, kind=ctypes.c_void_p)
    model = s.ask("aclmdlRICaptureEnd", s.stream, kind=ctypes.c_void_p)
    s.ok("aclmdlRICaptureTaskUpdateBegin", s.stream, group)
    s.ok("aclrtMemsetAsync", block, 8, 2, 8, s.stream)
    s.ok("aclmdlRICaptureTaskUpdateEnd", s.stream)
    s.ok("aclmdlRIExecuteAsync", model, s.stream)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert s.download(block, 1, np.uint8)[0] == 2


def test_a_replay_on_a_freed_block_is_reported(s):
    block = s.block
    s.ok("aclrtMemsetAsync", block, 8, 1, 8, s.capturing)
    model = s.ask("aclmdlRICaptureEnd", s.stream, kind=ctypes.c_void_p)
    s.ok("aclrtFree", block)
    s.ok("aclmdlRIExecuteAsync", model, s.stream)
    s.aclrtSynchronizeStream(s.stream)
    assert s.rules == ["memory.use-after-free"]


def test_teardown_in_any_order_warns_only_of_late_releases():
    for order in itertools.permutations(range(5)):
        s = Scene(Acl())
        steps = [
            ("aclrtFree", s.block),
            ("aclrtDestroyEvent", s.event),
            ("aclrtDestroyStream", s.stream),
            ("aclrtResetDevice", 0),
            ("aclFinalize",),
        ]
        for name, *arguments in map(steps.__getitem__, order):
            getattr(s, name)(*arguments)
        rules = set(s.finish()) - {"call.failed"}
        assert rules == (set() if order[3:] == (3, 4) else {"resource.order"}), order


def test_descriptors_give_back_what_they_were_given(acl):
    def listed(getter):
        values, count = ctypes.POINTER(ctypes.c_int64)(), ctypes.c_uint64()
        acl.ok(getter, tensor, ctypes.byref(values), ctypes.byref(count))
        return values[: count.value]

    tensor = acl.describe(None, [2, 0, 3], "BF16", offset=4, storage=[9], form=0)
    shapes = [listed(f"aclGet{each}") for each in ("ViewShape", "ViewStrides", "StorageShape")]
    assert shapes == [[2, 0, 3], [0, 3, 1], [9]]
    assert [acl.ask(f"aclGet{each}", tensor) for each in ("DataType", "Format")] == [27, 0]
    assert acl.ask("aclGetViewOffset", tensor, kind=ctypes.c_int64) == 4
    acl.ok("aclDestroyTensorList", acl.tensor_list([tensor, None]))
    assert acl.finish() == []
