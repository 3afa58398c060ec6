"""What the body of a user's own operator may do, and what the user is told if it fails."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

import aclnn_emu

FILE = Path(__file__).resolve().with_name("own_operators.py")


@pytest.fixture
def m():
    with aclnn_emu.Machine(ops=FILE) as machine:
        yield machine


def place(mark):
    lines = FILE.read_text().splitlines()
    (number,) = (n for n, text in enumerate(lines, 1) if text.endswith("@" + mark))
    return f"{FILE}:{number}: "


def failure(m, *call):
    with pytest.raises(aclnn_emu.AclError) as raised:
        m.call(*call)
    return raised.value.status, m.findings[0].rule, m.findings[0].message


def rules(m):
    return [each.rule for each in m.findings]


@pytest.mark.parametrize(
    ("returned", "wanted"),
    [([6], [3, 2]), ([3, 2], [6]), ([2, 3, 2], [6, 2]), ([3], [3, 1]), ([1, 3], [3, 1])],
)
def test_a_flat_or_regrouped_result_fills_the_output_in_order(m, returned, wanted):
    m.call("aclnnShaped", returned, out := m.empty(wanted, "int32"))
    assert out.numpy().ravel().tolist() == list(range(np.prod(wanted)))


@pytest.mark.parametrize("returned", [[2], [1, 1, 2]])
def test_a_result_broadcasts(m, returned):
    m.call("aclnnShaped", returned, out := m.empty([3, 2], "int32"))
    assert out.numpy().tolist() == [[0, 1]] * 3


@pytest.mark.parametrize("returned", [[2, 3], [2, 1, 3], [5], [2, 3, 2]])
def test_a_result_of_another_shape_is_reported_with_the_declaration(m, returned):
    status, rule, message = failure(m, "aclnnShaped", returned, m.empty([3, 2], "int32"))
    assert (status, rule) == (507000, "operator.failed")
    assert f"{place('shaped')}the result for out has shape {returned}" in message
    assert ("transposition" in message) == (returned == [2, 3])


@pytest.mark.parametrize("count", [1, 3])
def test_the_wrong_number_of_results(m, count):
    _, rule, message = failure(m, "aclnnTwo", count, m.empty(1, "int8"), m.empty(1, "int8"))
    assert rule == "operator.failed"
    assert f"{place('two')}it must return a result for each of (first, second)" in message


@pytest.mark.parametrize("stage", ["check", "shape", "workspace", "body"])
def test_an_exception_is_reported_with_its_line(m, stage):
    status, rule, message = failure(m, "aclnnFails", stage, m.empty(1, "int8"))
    assert (status, rule) == (507000 if stage == "body" else 561000, "operator.failed")
    assert f"{place('fails')}KeyError: '{stage}'" in message


def test_an_index_error_is_a_device_fault_with_its_line(m):
    status, rule, message = failure(m, "aclnnFails", "none", m.empty(1, "int8"))
    assert (status, rule) == (507035, "index.out-of-range")
    assert place("index") + "IndexError" in message


def test_an_output_list_a_float_array_a_dtype_and_a_workspace(m):
    outs = [m.empty(2, "float16"), m.empty(2, "float16")]
    executor = m.prepare("aclnnScaled", m.tensor([2, 4], "float32"), [0.5, 3], "float16", outs)
    assert executor.workspace_size == 2000
    executor.launch()
    assert [each.numpy().tolist() for each in outs] == [[8, 9], [13, 19]]  # len("FLOAT16") is 7
    assert m.prepare("aclnnFails", "none", m.empty(1, "int8")).workspace_size == 0
    assert rules(m) == []


def is_written(m, address, count, dtype):
    """Whether an operator can read these elements without a finding."""
    library, known = ctypes.CDLL(str(m.root / "lib64" / "libascendcl.so")), len(m.findings)
    part = m.empty(count, dtype)
    size = ctypes.c_size_t(count * np.dtype(dtype).itemsize)
    pointers = ctypes.c_void_p(part.address), ctypes.c_void_p(address)
    assert library.aclrtMemcpy(pointers[0], size, pointers[1], size, 3) == 0
    m.call("aclnnNeg", part, m.empty(count, dtype))
    assert set(rules(m)) <= {"memory.uninitialized"}
    return len(m.findings) == known


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_assignment_writes_only_its_row(m, dtype):
    cache, row_bytes = m.empty([4, 3], dtype), 3 * np.dtype(dtype).itemsize
    m.call("aclnnStore", cache, 1, m.tensor([0, 5, 0], dtype))
    assert rules(m) == []
    assert is_written(m, cache.address + row_bytes, 3, dtype)
    assert not is_written(m, cache.address + 2 * row_bytes, 3, dtype)
    assert cache.numpy()[1].tolist() == [0, 5, 0]


def test_an_assignment_to_a_column_needs_no_return(m):
    m.call("aclnnStoreColumn", cache := m.empty([2, 3], "float16"), 1, 7)
    assert rules(m) == []
    assert is_written(m, cache.address + 8, 1, "float16")
    assert not is_written(m, cache.address + 6, 1, "float16")
    assert cache.numpy()[:, 1].tolist() == [7, 7]


@pytest.mark.parametrize("shape", [[2, 300_000], [2], [2, 0]])
def test_an_assignment_of_many_elements_one_or_none_is_silent(m, shape):
    m.call("aclnnStore", m.empty(shape, "int8"), 1, m.tensor(np.ones(shape[1:], "int8")))
    assert rules(m) == []


def test_assignments_to_other_rows_on_two_streams_are_no_race():
    for rows in ([0, 1], [1, 1]):
        with aclnn_emu.Machine(ops=FILE) as m:
            library = ctypes.CDLL(str(m.root / "lib64" / "libascendcl.so"))
            cache, row = m.tensor(np.zeros((2, 3), "f")), m.tensor(np.ones(3, "f"))
            for at in rows:
                size, executor, stream = ctypes.c_uint64(), ctypes.c_void_p(), ctypes.c_void_p()
                assert library.aclrtCreateStream(ctypes.byref(stream)) == 0
                given = map(ctypes.c_int64, (cache.handle, at, row.handle))
                results = ctypes.byref(size), ctypes.byref(executor)
                assert library.aclnnStoreGetWorkspaceSize(*given, *results) == 0
                assert library.aclnnStore(None, size, executor, stream) == 0
            assert library.aclrtSynchronizeDevice() == 0
            assert rules(m) == ["stream.race"] * (rows == [1, 1])


def test_a_body_may_read_what_it_and_earlier_calls_wrote(m):
    cache, total = m.empty([4, 2], "float32"), m.empty(2, "float32")
    for at in (0, 1):
        m.call("aclnnStoreAndSum", cache, at, m.tensor([1, at + 2], "float32"), total)
    assert total.numpy().tolist() == [2, 5]
    m.call("aclnnSumRows", cache, 2, total)
    assert rules(m) == []
    m.call("aclnnSumRows", cache, 3, total)
    assert rules(m) == ["memory.uninitialized"]


def test_an_inout_serves_as_any_array(m):
    m.call("aclnnAsAnArray", x := m.tensor([1, 2, 3], "int32"))
    assert x.numpy().tolist() == [49, 0, 7]
