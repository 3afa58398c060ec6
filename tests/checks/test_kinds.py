"""The kinds of mistake in docs/checks.md, each beside its correct form.

Those about pinned buffers and dereferences are in test_pinned.py.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.library import D2H, H2D, Acl

from aclnn_emu._base.dtypes import DType
from aclnn_emu._capi.process import process

FRACTAL_NZ = 29


@pytest.fixture(params=[True, False], ids=["wrong", "right"])
def wrong(request):
    return request.param


def expect(acl, wrong, rule, *words):
    """Exactly one finding that has the words, or silence for the correct form."""
    assert acl.rules == [rule] * wrong
    for record in acl.findings:
        text = " ".join([record["message"], record["detail"], record["fix"]])
        text += "".join(f" {step['role']}:{step['api']}" for step in record["history"])
        assert all(word in text for word in words), text


def ones(acl, *shape, dtype=np.float32):
    return acl.tensor(np.ones(shape, dtype))[0]


def squaring(acl):
    x = ones(acl, 8)
    return "aclnnMul", x, x, ones(acl, 8)


def test_workspace_released_early(wrong, schedule):
    acl = Acl(schedule=schedule)
    workspace = acl.launch(*squaring(acl))
    acl.ok("aclrtFree" if wrong else "aclrtFreeWithDevSync", workspace)
    acl.ok("aclrtSynchronizeDevice")
    expect(acl, wrong, "memory.use-after-free", "freed:aclrtFree", "written:aclnnMul", "workspace")


def test_pool_hands_out_a_live_operand_as_workspace(acl, wrong):
    pool = acl.upload(np.ones(1024, np.float32))
    x = acl.describe(pool, [8], "FLOAT")
    _, size, executor = acl.prepare("aclnnMul", x, ones(acl, 8), ones(acl, 8))
    acl.ok("aclnnMul", pool + (0 if wrong else 32), size, executor, None)
    expect(acl, wrong, "memory.overlap", "workspace overlaps")


def test_workspace_shared_by_streams(wrong, schedule):
    acl = Acl(schedule=schedule)
    workspace, first = acl.malloc(4096), acl.make("aclrtCreateStream")
    for stream in (first, acl.make("aclrtCreateStream") if wrong else first):
        _, size, executor = acl.prepare(*squaring(acl))
        acl.ok("aclnnMul", workspace, size, executor, stream)
    acl.ok("aclrtSynchronizeDevice")
    expect(acl, wrong, "stream.race", "stream #1", "stream #2", "bytes 0..512")


def test_buffer_shared_by_devices(wrong, schedule):
    acl = Acl(schedule=schedule, devices=2)
    block = acl.malloc(64)
    acl.ok("aclrtMemsetAsync", block, 64, 1, 64, None)
    if not wrong:
        acl.ok("aclrtSynchronizeDevice")
    acl.ok("aclrtSetDevice", 1)
    acl.ok("aclrtDeviceEnablePeerAccess", 0, 0)
    acl.ok("aclrtMemsetAsync", block + 16, 8, 2, 8, None)
    process.run.settle()
    expect(acl, wrong, "stream.race", "bytes 16..24")


def test_synchronous_copy_in_a_capture(acl, wrong):
    stream, block, host = acl.make("aclrtCreateStream"), acl.malloc(8), bytes(8)
    acl.ok("aclmdlRICaptureBegin", stream, 0)
    if not wrong:
        acl.ask("aclmdlRICaptureEnd", stream, kind=ctypes.c_uint64)
    assert acl.aclrtMemcpy(block, 8, host, 8, H2D) == 107030 * wrong
    expect(acl, wrong, "call.failed", "capturing:aclmdlRICaptureBegin")


def test_thread_without_a_device(acl, wrong):
    def allocate():
        if not wrong:
            acl.ok("aclrtSetDevice", 0)
        return acl.aclrtMalloc(ctypes.byref(ctypes.c_void_p()), 8, 0)

    with ThreadPoolExecutor() as pool:
        assert pool.submit(allocate).result() == 107002 * wrong
    expect(acl, wrong, "call.failed", "thread #2 has no current device")


def test_stream_of_another_device(wrong):
    acl = Acl(devices=2)
    stream = acl.make("aclrtCreateStream")
    acl.ok("aclrtSetDevice", int(wrong))
    assert acl.aclrtDestroyStream(stream) == 107003 * wrong
    expect(acl, wrong, "call.failed", "device 0", "device 1")


def test_second_init_has_its_status_and_no_finding(acl):
    assert acl.aclInit(None) == 100002
    assert acl.rules == []


def test_release_after_finalize(acl, wrong):
    block = acl.malloc(8)
    steps = [("aclrtResetDevice", 0), ("aclFinalize",)]
    steps.insert(2 * wrong, ("aclrtFree", block))
    for step in steps:
        acl.ok(*step)
    acl.finish()
    expect(acl, wrong, "resource.order", "after aclFinalize", "device block #1")


def test_member_destroyed_after_its_list(acl, wrong):
    tensor = ones(acl, 8)
    acl.ok("aclDestroyTensorList", acl.tensor_list([tensor]))
    if wrong:
        assert acl.aclDestroyTensor(tensor) != 0
    expect(acl, wrong, "handle.invalid", "with tensor list #1", "created:aclCreateTensor")


def test_leaks_are_counted_by_their_place(acl, wrong):
    for _ in range(5):
        tensor, block = acl.tensor(np.ones(8))
        if not wrong:
            acl.ok("aclDestroyTensor", tensor)
            acl.ok("aclrtFree", block)
    acl.finish()
    counts = [(record["rule"], record["count"]) for record in acl.findings]
    assert counts == [("memory.leak", 5), ("handle.leak", 5)] * wrong


@pytest.mark.parametrize("next_step", ["destroy", "run"])
def test_consumed_executor(acl, wrong, next_step):
    _, size, executor = acl.prepare(*squaring(acl))
    if not wrong:
        acl.ok("aclSetAclOpExecutorRepeatable", executor)
    arguments = (acl.malloc(size), size, executor, None)
    acl.ok("aclnnMul", *arguments)
    is_run = next_step == "run"
    status = acl.aclnnMul(*arguments) if is_run else acl.aclDestroyAclOpExecutor(executor)
    assert bool(status) == wrong
    expect(acl, wrong, "executor.reused", "consumed:aclnnMul")


def test_offset_in_the_wrong_unit(acl, wrong):
    x = acl.describe(acl.upload(np.ones(16, np.float32)), [8], "FLOAT", [1], 32 if wrong else 8)
    assert acl.run("aclnnCast", x, DType.FLOAT, ones(acl, 8)) == 507035 * wrong
    expect(acl, wrong, "memory.out-of-bounds", "128..160", "64 bytes", "described:aclCreateTensor")


def test_overrun_that_stays_in_the_padding(acl, wrong):
    x = acl.describe(acl.upload(np.ones(5, np.float32)), [5 + wrong], "FLOAT")
    assert acl.run("aclnnCast", x, DType.FLOAT, ones(acl, 5 + wrong)) == 0
    expect(acl, wrong, "memory.out-of-bounds", "4 bytes too far", "padding")


def test_output_of_the_wrong_shape(acl, wrong):
    x = ones(acl, 2, 3)
    assert acl.prepare("aclnnMul", x, x, ones(acl, 2, 3 + wrong))[0] == 161002 * wrong
    expect(acl, wrong, "call.failed", "[2, 3]", "[2, 4]")


def test_dtype_that_the_product_lacks(wrong):
    acl = Acl(soc="910" if wrong else "A2")
    x = acl.tensor(np.ones(8, np.uint16), "BF16")[0]
    assert acl.prepare("aclnnMul", x, x, x)[0] == 161002 * wrong
    expect(acl, wrong, "call.failed", "BF16", "910")


def test_dtype_that_the_operator_lacks(acl, wrong):
    x = ones(acl, 8, dtype=np.uint32 if wrong else np.int32)
    assert acl.prepare("aclnnMul", x, x, x)[0] == 161002 * wrong
    expect(acl, wrong, "call.failed", "UINT32", "FLOAT16")


def test_placeholder_index(wrong, schedule):
    acl = Acl(schedule=schedule)
    cache, updates = ones(acl, 2, 4, 32, dtype=np.int8), ones(acl, 2, 1, 32, dtype=np.float16)
    indices = acl.tensor(np.int32([0, -1 if wrong else 3]))[0]
    arguments = (cache, indices, updates, ones(acl, 32), None, -2, -1, 1)
    assert acl.run("aclnnInplaceQuantScatter", *arguments) == 507035 * wrong
    expect(acl, wrong, "index.out-of-range", "indices[1] is -1", "[0, 3]")


def test_unwritten_padding(acl, wrong):
    block = acl.malloc(4 * 32)
    acl.ok("aclrtMemcpy2d", block, 32, bytes(4 * 20), 20, 20, 4, H2D)
    shape = [4, 8 if wrong else 5]
    x = acl.describe(block, shape, "FLOAT", [8, 1], storage=[32])
    acl.run("aclnnCast", x, DType.FLOAT, ones(acl, *shape))
    expect(acl, wrong, "memory.uninitialized", "bytes 20..32")


def test_one_view_as_input_and_output(acl, wrong):
    strides = [2, 1] if wrong else [8, 2]  # the vendor copies a strided view to the workspace
    view = acl.describe(acl.upload(np.ones(16, np.float32)), [2, 2], "FLOAT", strides, 0, [16])
    acl.run("aclnnMul", view, view, view)  # each element depends on itself alone
    acl.run("aclnnMatmul", view, ones(acl, 2, 2), view, 0)
    expect(acl, wrong, "memory.overlap", "out overlaps self")


def test_conversion_of_a_weight_that_is_half_uploaded(acl, wrong):
    address = acl.malloc(512)
    acl.ok("aclrtMemset", address, 512, 0, 256 if wrong else 512)
    assert acl.run("aclnnTransMatmulWeight", acl.describe(address, [16, 16], "FLOAT16")) == 0
    expect(acl, wrong, "memory.uninitialized", "256..512")


def test_tiled_weight_with_one_column(acl, wrong):
    columns = 1 if wrong else 16
    shape, tiles = [1, 16, columns], [1, 1, 1, 16, 16]
    weight = acl.describe(acl.malloc(512), shape, "FLOAT16", None, 0, tiles, FRACTAL_NZ)
    x, out = (ones(acl, 1, 2, size, dtype=np.float16) for size in (16, columns))
    assert bool(acl.prepare("aclnnBatchMatMul", x, weight, out, 0)[0]) == wrong
    expect(acl, wrong, "call.failed", "FRACTAL_NZ", "size of 1")


def test_cube_math_type_that_overflows(acl, wrong):
    left = acl.tensor(np.float32([[7e4, 1]]))[0]
    acl.run("aclnnMatmul", left, ones(acl, 2, 1), ones(acl, 1, 1), 2 if wrong else 0)
    expect(acl, wrong, "precision.overflow", "70000")


def test_handle_of_another_kind(acl, wrong):
    _, x, _, out = squaring(acl)
    status = acl.prepare("aclnnAdd", x, x, out if wrong else acl.scalar(np.float32(1)), out)[0]
    assert bool(status) == wrong
    expect(acl, wrong, "handle.invalid", "alpha is an aclTensor", "expected an aclScalar")


def test_kind_that_contradicts_the_pointers(acl, wrong):
    arguments = (acl.malloc(8), 8, bytes(8), 8, D2H if wrong else H2D, None)
    assert acl.aclrtMemcpyAsync(*arguments) == 107000 * wrong
    expect(acl, wrong, "memory.copy-kind", "pointers make it ACL_MEMCPY_HOST_TO_DEVICE")


def test_device_address_for_a_host_argument(acl, wrong):
    value = acl.upload(np.float32([1])) if wrong else bytes(4)
    assert (acl.aclCreateScalar(value, DType.FLOAT) is None) == wrong
    expect(acl, wrong, "memory.host-access", "value is a device address")


@pytest.mark.parametrize("short", ["size", "allocation", "null"])
def test_short_workspace(acl, short):
    _, size, executor = acl.prepare(*squaring(acl))
    workspace = None if short == "null" else acl.malloc(size - (short == "allocation"))
    assert acl.aclnnMul(workspace, size - (short == "size"), executor, None) != 0
    expect(acl, True, "workspace.too-small", f"asked for {size}")


def test_an_early_free_is_one_finding_however_many_tasks_it_meets(schedule):
    acl = Acl(schedule=schedule)
    block = acl.malloc(64)
    acl.ok("aclrtMemsetAsync", block, 8, 0, 8, None)
    acl.ok("aclrtMemsetD32Async", block + 8, 8, 0, 2, None)
    acl.ok("aclrtFree", block)
    acl.ok("aclrtSynchronizeDevice")
    assert [(each["rule"], each["count"]) for each in acl.findings] == [
        ("memory.use-after-free", 1)
    ]


def test_aclnn_init_may_stand_in_for_acl_init(wrong):
    acl = Acl(start=False)
    if not wrong:
        acl.ok("aclnnInit", None)
    acl.ok("aclrtSetDevice", 0)
    expect(acl, wrong, "resource.order", "before aclInit")


@pytest.mark.parametrize("checks", ["all", "none"])
@pytest.mark.parametrize("name", ["x[1]", "x", "scalar", "out[0]"])
def test_a_descriptor_destroyed_between_the_phases_is_named_and_the_launch_goes_on(name, checks):
    acl = Acl(checks=checks)
    inputs = [acl.tensor(np.float32([value]))[0] for value in (2, 3)]
    outputs, addresses = zip(*(acl.tensor(np.float32([0])) for _ in range(2)), strict=True)
    x, scalar, out = acl.tensor_list(inputs), acl.scalar(np.float32(5)), acl.tensor_list(outputs)
    _, size, executor = acl.prepare("aclnnForeachAddScalarV2", x, scalar, out)
    destroy = {
        "x[1]": ("aclDestroyTensor", inputs[1]),
        "x": ("aclDestroyTensorList", x),
        "scalar": ("aclDestroyScalar", scalar),
        "out[0]": ("aclDestroyTensor", outputs[0]),
    }
    acl.ok(*destroy[name])
    acl.ok("aclnnForeachAddScalarV2", acl.malloc(size), size, executor, None)
    acl.ok("aclrtSynchronizeDevice")
    assert [acl.download(each, 1, np.float32)[0] for each in addresses] == [7, 8]
    expect(acl, checks == "all", "handle.invalid", f": {name} is ", "between the two phases")


def test_executor_of_another_operator(acl):
    _, size, executor = acl.prepare(*squaring(acl))
    assert acl.aclnnAdd(acl.malloc(size), size, executor, None) == 0
    expect(acl, True, "executor.mismatch", "made for aclnnMul")


@pytest.mark.parametrize(
    ("dtype", "aligned"), [("FLOAT16", 2), ("FLOAT", 4), ("INT64", 8), ("COMPLEX64", 4)]
)
def test_an_address_between_two_elements(acl, wrong, dtype, aligned):
    start = aligned // 2 if wrong else aligned
    x = acl.describe(acl.upload(np.zeros(64, np.uint8)) + start, [2], dtype)
    assert acl.run("aclnnNeg", x, acl.describe(acl.malloc(64), [2], dtype)) == 0
    expect(acl, wrong, "memory.misaligned", f"self starts at byte {start} ")


def test_strides_in_bytes(acl, wrong):
    block = acl.upload(np.ones((2, 3), np.float32))
    x = acl.describe(block, [2, 3], "FLOAT", [12, 4] if wrong else [3, 1])
    assert bool(acl.prepare("aclnnCast", x, DType.FLOAT, ones(acl, 2, 3))[0]) == wrong
    expect(acl, wrong, "memory.out-of-bounds", "strides and offset count elements")


def test_result_copied_before_the_wait(wrong, schedule):
    acl = Acl(schedule=schedule)
    x, result = ones(acl, 8), acl.malloc(32)
    (acl.launch if wrong else acl.run)("aclnnMul", x, x, acl.describe(result, [8], "FLOAT"))
    acl.download(result, 8, np.float32)
    acl.ok("aclrtSynchronizeDevice")
    expect(acl, wrong, "stream.missing-sync", "aclrtMemcpy reads", "written:aclnnMul")


def test_a_fault_of_the_emulator_becomes_a_finding_and_a_status(acl):
    process.machine.observers.allocated.append(lambda block: 1 / 0)
    assert acl.aclrtMalloc(ctypes.byref(ctypes.c_void_p()), 8, 0) != 0
    expect(acl, True, "emulator.internal", "ZeroDivisionError")


@pytest.mark.parametrize("is_asked", [False, True])
def test_its_traceback_is_shown_only_on_request(is_asked, capfd):
    acl = Acl(traceback=str(int(is_asked)))
    process.machine.observers.allocated.append(lambda block: 1 / 0)
    acl.aclrtMalloc(ctypes.byref(ctypes.c_void_p()), 8, 0)
    assert ("\n  Traceback (most recent call last):\n" in capfd.readouterr().err) == is_asked
