"""Repeatable executors, captured models, and teardown."""

import ctypes
import itertools

import numpy as np
import pytest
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


def test_a_generated_operator_takes_an_address_by_its_index(s):
    (x, _), (gamma, _), (y, first), (rstd, _) = (
        s.acl.tensor(np.ones(shape, np.float32)) for shape in ([1, 2], [2], [1, 2], [1, 1])
    )
    other, values = s.acl.tensor(np.float32([5, 7]))
    _, size, executor = s.prepare("aclnnRmsNorm", x, gamma, 0.0, y, rstd)
    s.ok("aclSetAclOpExecutorRepeatable", executor)
    s.ok("aclSetInputTensorAddr", executor, 1, other, values)
    s.ok("aclnnRmsNorm", s.malloc(size), size, executor, s.stream)
    s.ok("aclSetTensorAddr", executor, 2, x, s.block)  # y, after the two inputs
    s.ok("aclnnRmsNorm", s.malloc(size), size, executor, s.stream)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert (floats(s, first), floats(s, s.block), s.rules) == ([5, 7], [5, 7], [])
    assert s.aclSetInputTensorAddr(executor, 2, x, s.block) == 161002
    assert s.aclSetOutputTensorAddr(executor, 2, y, s.block) == 161002


def test_a_generated_operator_numbers_lists_and_scalars(s):
    tensors = [s.acl.tensor(np.float32([1, 2]))[0] for _ in range(4)]
    inputs, outputs = s.tensor_list(tensors[:2]), s.tensor_list(tensors[2:])
    factor = s.acl.tensor(np.float32([3]))[0]
    _, size, executor = s.prepare("aclnnForeachMulScalar", inputs, factor, outputs)
    s.ok("aclSetDynamicTensorAddr", executor, 2, 1, inputs, s.block)
    assert s.aclSetDynamicOutputTensorAddr(executor, 1, 0, outputs, s.block) == 161002
    s.ok("aclnnForeachMulScalar", s.malloc(size), size, executor, s.stream)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert floats(s, s.block) == [3, 6]


def test_a_dense_quant_scatter_cannot_repeat(acl):
    arrays = np.zeros((1, 4, 32), np.int8), np.int32([0]), np.ones((1, 1, 32), np.float16)
    tensors = [acl.tensor(each)[0] for each in (*arrays, np.ones(32, np.float32))]
    executor = acl.prepare("aclnnInplaceQuantScatter", *tensors, None, -2, -1, 1)[2]
    assert acl.aclSetAclOpExecutorRepeatable(executor) == 561000
    assert "copies selfRef onto itself" in acl.findings[-1]["message"]


def test_a_buffered_copy_takes_its_bytes_at_once_and_waits_for_nothing():
    s = Scene(Acl(schedule="late"))
    host, target = np.float32([1, 2]), s.block
    s.ok("aclrtMemcpyAsync", target, 8, host.ctypes.data, 8, 5, s.blocked)
    host[:] = 0
    s.ok("aclrtRecordNotify", s.notify, s.side)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert (floats(s, target), s.rules) == ([1, 2], [])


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
    out, (old, _), (new, _) = s.tensor, *(s.acl.tensor(np.float32([n, n])) for n in (2, 3))
    s.ok("aclmdlRICaptureTaskGrpBegin", s.capturing)
    s.launch("aclnnMul", old, old, out, stream=s.stream)
    group = s.ask("aclmdlRICaptureTaskGrpEnd", s.stream, kind=ctypes.c_void_p)
    model = s.ask("aclmdlRICaptureEnd", s.stream, kind=ctypes.c_void_p)
    s.ok("aclmdlRICaptureTaskUpdateBegin", s.stream, group)
    s.launch("aclnnMul", new, new, out, stream=s.stream)
    s.ok("aclmdlRICaptureTaskUpdateEnd", s.stream)
    s.ok("aclmdlRIExecuteAsync", model, s.stream)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert floats(s, s.block) == [9, 9]


@pytest.mark.parametrize(("stream", "status"), [("stream", 507009), ("side", 107034)])
def test_a_fill_in_or_beside_a_task_group_fails_the_capture(s, stream, status):
    block = s.block
    s.ok("aclrtRecordEvent", s.ex, s.capturing)
    s.ok("aclrtStreamWaitEvent", s.side, s.ex)
    s.ok("aclmdlRICaptureTaskGrpBegin", s.stream)
    assert s.aclrtMemsetAsync(block, 8, 1, 8, getattr(s, stream)) == status
    assert s.aclmdlRICaptureTaskGrpEnd(s.stream, s.out) == status
    assert s.aclmdlRICaptureEnd(s.stream, s.out) == 507903


def test_an_update_refuses_the_task_that_is_one_too_many(s):
    tensor = s.tensor
    s.ok("aclmdlRICaptureTaskGrpBegin", s.capturing)
    s.launch("aclnnMul", tensor, tensor, tensor, stream=s.stream)
    group = s.ask("aclmdlRICaptureTaskGrpEnd", s.stream, kind=ctypes.c_void_p)
    s.ok("aclmdlRICaptureEnd", s.stream, s.out)
    s.ok("aclmdlRICaptureTaskUpdateBegin", s.stream, group)
    s.launch("aclnnMul", tensor, tensor, tensor, stream=s.stream)
    assert s.aclnnMul(s.workspace, 1024, s.executor, s.stream) == 361001
    assert s.aclrtPeekAtLastError(0) == 507000
    s.ok("aclmdlRICaptureTaskUpdateEnd", s.stream)


def test_an_invalidated_capture_takes_tasks_but_no_streams(s):
    block, third = s.block, s.make("aclrtCreateStream")
    s.ok("aclrtMemsetAsync", block, 8, 1, 8, s.invalidated)
    s.ok("aclmdlRICaptureGetInfo", s.stream, s.out, None)
    assert s.out[0] == 2
    assert s.aclrtStreamWaitEvent(third, s.ex) == 507000
    assert s.aclmdlRICaptureEnd(s.stream, s.out) == 507903


def test_an_end_on_the_wrong_stream_gives_a_null_model(s):
    s.ok("aclrtRecordEvent", s.ex, s.capturing)
    s.ok("aclrtStreamWaitEvent", s.side, s.ex)
    s.out[0] = 1
    assert (s.aclmdlRICaptureEnd(s.side, s.out), s.out[0]) == (107036, 0)


def built(s):
    """A finished model that fills the block with 2."""
    s.ok("aclmdlRIBindStream", s.unfinished, s.persistent, 0)
    s.ok("aclrtMemsetAsync", s.block, 8, 2, 8, s.persistent)
    s.ok("aclmdlRIEndTask", s.unfinished, s.persistent)
    s.ok("aclmdlRIBuildEnd", s.unfinished, None)
    return s.unfinished


def test_a_synchronous_run_follows_the_default_stream(s):
    model = built(s)
    s.ok("aclrtMemsetAsync", s.block, 16, 1, 16, None)
    s.ok("aclmdlRIExecute", model, -1)
    assert (s.download(s.block, 16, np.uint8).tolist(), s.rules) == ([2] * 8 + [1] * 8, [])


def test_the_310p_runs_a_model_beside_the_default_stream():
    s = Scene(Acl(soc="310P"))
    s.ok("aclrtWaitAndResetNotify", s.notify, None, 0)
    s.ok("aclmdlRIExecute", built(s), -1)
    assert s.download(s.block, 1, np.uint8)[0] == 2


def test_a_persistent_stream_can_be_captured_before_the_950_and_bound_afterwards():
    s = Scene(Acl(soc="A2"))
    s.ok("aclmdlRICaptureBegin", s.persistent, 0)
    assert s.aclmdlRIBindStream(s.unfinished, s.persistent, 0) == 107027
    s.ok("aclmdlRICaptureEnd", s.persistent, s.out)
    s.ok("aclmdlRIBindStream", s.unfinished, s.persistent, 0)


def in_another_context(s, function, *arguments):
    s.make("aclrtCreateContext", 0)
    return function(*arguments)


@pytest.mark.parametrize(
    ("soc", "status", "misuse"),
    [
        ("950", 507000, lambda s: s.aclmdlRICaptureBegin(s.persistent, 0)),
        ("A2", 107005, lambda s: s.aclmdlRICaptureEnd(s.bound, s.out)),
        ("A2", 107005, lambda s: s.aclmdlRICaptureTaskUpdateEnd(s.bound)),
        ("950", 107000, lambda s: s.aclmdlRIExecuteAsync(s.model, s.device_stream)),
        ("A2", 107004, lambda s: in_another_context(s, s.aclmdlRIExecuteAsync, s.model, s.stream)),
        ("A2", 107003, lambda s: in_another_context(s, s.aclmdlRIEndTask, s.unfinished, s.stream)),
        ("950", 107000, lambda s: s.aclmdlRIBindStream(s.unfinished, None, 0)),
        ("A2", 107005, lambda s: s.aclmdlRIUnbindStream(s.unfinished, None)),
        ("A2", 107027, lambda s: s.aclmdlRIUnbindStream(s.unfinished, s.capturing)),
        ("310P", 107000, lambda s: s.aclmdlRIEndTask(s.unfinished, None)),
        ("950", 107000, lambda s: built(s) and s.aclrtMemsetAsync(s.block, 8, 0, 8, s.persistent)),
    ],
)
def test_a_misuse_of_a_model_has_the_vendors_status(soc, status, misuse):
    assert misuse(Scene(Acl(soc=soc))) == status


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
