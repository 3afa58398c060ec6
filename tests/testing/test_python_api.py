"""The public names of aclnn_emu."""

import ctypes
import sys

import ml_dtypes
import numpy as np
import pytest
from support.programs import execute

import aclnn_emu
from aclnn_emu import AclError, Machine
from aclnn_emu._nn import parameters as kinds
from aclnn_emu._ops import all_operators


@pytest.fixture
def machine():
    with Machine(schedule="late") as machine:
        yield machine


def rules(machine):
    return [finding.rule for finding in machine.findings]


def test_importing_the_package_loads_nothing():
    code = "import sys; old = set(sys.modules); import aclnn_emu; print(*set(sys.modules) - old)"
    assert execute([sys.executable, "-c", code]).stdout.split() == ["aclnn_emu"]
    assert all(getattr(aclnn_emu, name) for name in dir(aclnn_emu))


@pytest.mark.parametrize(
    "dtype",
    [bool, np.int8, ">i4", np.uint64, np.float16, complex, ml_dtypes.bfloat16, ml_dtypes.int4],
)
def test_arrays_come_back_as_they_went(machine, dtype):
    values = np.arange(-7, 8).reshape(3, 5).astype(dtype)
    for array in (values, values.T, values[::-1, ::2], values[:0], values[0, 1, ...]):
        result = machine.tensor(array).numpy()
        assert (result.shape, result.dtype.name) == (array.shape, array.dtype.name)
        assert result.tolist() == array.tolist()


def test_four_bit_elements_pack_low_nibble_first(machine):
    tensor, packed = machine.tensor([1, -2, 3, 7], "ACL_INT4"), ctypes.create_string_buffer(2)
    arguments = [packed, *map(ctypes.c_size_t, (2, tensor.address, 2)), 2]
    assert ctypes.CDLL(machine.root / "lib64/libascendcl.so").aclrtMemcpy(*arguments) == 0
    assert packed.raw == b"\xe1\x73"


def test_one_step_by_position_and_by_name(machine):
    x, out = machine.tensor([[1, 2], [3, 4]], "bfloat16"), machine.empty((2, 2), np.float32)
    machine.call("aclnnAdd", x, np.float32([10, 20]), 0.5, out)
    assert out.numpy().tolist() == [[6, 12], [8, 14]]
    total = machine.empty(2, "ACL_FLOAT")
    machine.call("reduce_sum", self=out, dims=[0], keepDims=False, dtype=np.float32, out=total)
    assert total.numpy().tolist() == [14, 26]
    machine.close()
    assert machine.findings == []


def test_two_phases(machine):
    x, out = machine.tensor([2, 3]), machine.empty(2, np.int64)
    executor = machine.prepare("aclnnMul", x, x, out)
    assert executor.workspace_size > 0
    assert machine.calls("aclnnMul") == []
    executor.launch()
    assert out.numpy().tolist() == [4, 9]
    with pytest.raises(AclError):
        executor.launch()
    assert rules(machine) == ["executor.reused"]
    assert machine.findings[0].location.startswith(__file__)


def test_lists_and_a_device_fault(machine):
    target = machine.tensor(np.zeros(3, np.float32))
    machine.call("aclnnIndexPutImpl", target, [[2, 0]], np.float32([5, 6]), False, False)
    assert target.numpy().tolist() == [6, 0, 5]
    machine.prepare("aclnnIndexPutImpl", target, [[3]], np.float32([1]), False, False).launch()
    with pytest.raises(AclError) as raised:
        machine.synchronize()
    assert (raised.value.api, raised.value.status) == ("aclrtSynchronizeStream", 507035)
    machine.close()
    assert rules(machine) == ["index.out-of-range"]


def test_a_failure_has_the_status_and_the_message(machine):
    x, y = machine.tensor([1, 2]), machine.tensor([1, 2, 3])
    with pytest.raises(AclError, match=r"aclnnMulGetWorkspaceSize: .*broadcast") as raised:
        machine.call("aclnnMul", x, y, y)
    assert raised.value.status == 161002
    machine.inject_fault("aclrtMalloc", 2)
    machine.empty(1, bool)
    with pytest.raises(AclError, match="status 207001"):
        machine.empty(1, bool)


def _sample(machine, parameter):
    if isinstance(parameter, kinds.Typed):
        one = machine.tensor([1], np.float32) if isinstance(parameter, kinds.Input) else 1
        return [one] if parameter.is_list else one
    samples = {kinds.Ints: [0], kinds.Text: "none", kinds.DataType: np.float32, kinds.Parameter: 1}
    return next(value for kind, value in samples.items() if isinstance(parameter, kind))


def test_every_operator_reaches_its_first_phase():
    with Machine(checks="memory.leak,handle.leak,handle.invalid") as machine:
        for name, operator in all_operators().items():
            try:
                machine.prepare(name, *(_sample(machine, each) for each in operator.parameters))
            except AclError as error:
                assert error.api == name + "GetWorkspaceSize"
    assert len(machine.calls("*GetWorkspaceSize")) == len(all_operators())
    assert machine.findings == []


@pytest.mark.parametrize(
    ("error", "phrase", "misuse"),
    [
        (ValueError, "did you mean aclnnMul", lambda m, x: m.call("aclnnMull")),
        (
            TypeError,
            r"takes \(self, other, out\); out is missing",
            lambda m, x: m.call("mul", x, x),
        ),
        (TypeError, "self is given twice", lambda m, x: m.call("mul", x, x, self=x)),
        (TypeError, "out .*must be a Tensor", lambda m, x: m.call("mul", x, x, np.zeros(1))),
        (TypeError, "alpha .*one number", lambda m, x: m.call("add", x, x, x, x)),
        (ValueError, "does not fit int64_t", lambda m, x: m.call("cumsum", x, 2**64, float, x)),
        (TypeError, "no dtype <U1", lambda m, x: m.tensor(["a"])),
        (TypeError, "give its bits", lambda m, x: m.tensor([0.5], "ACL_HIFLOAT8")),
        (ValueError, "negative size", lambda m, x: m.empty(-1, float)),
        (ValueError, "did you mean aclrtFree", lambda m, x: m.inject_fault("aclrtFre")),
        (ValueError, "accepted: eager", lambda m, x: Machine(schedule="soon")),
        (ValueError, "earlier Machine", lambda m, x: Machine().call("mul", x, x, x)),
        (RuntimeError, "closed", lambda m, x: (m.close(), x.numpy())),
    ],
)
def test_misuse_is_explained(machine, error, phrase, misuse):
    with pytest.raises(error, match=phrase):
        misuse(machine, machine.tensor([1.0]))


def test_dropped_tensors_give_their_memory_back():
    with Machine(memory="16M") as machine:
        for _ in range(20):
            assert machine.tensor(np.ones(1 << 18)).numpy()[-1] == 1
        assert machine.count_live() == 0


def test_host_code_may_own_the_life_cycle(machine):
    library = ctypes.CDLL(machine.root / "lib64/libascendcl.so")
    assert library.aclInit(None) == library.aclrtSetDevice(0) == 0
    tensor = machine.tensor([1, 2])
    assert library.aclrtCreateStream(ctypes.byref(ctypes.c_void_p())) == 0
    assert library.aclrtResetDevice(0) == library.aclFinalize() == 0
    assert (tensor.numpy().tolist(), machine.count_live("aclrtStream")) == ([1, 2], 1)
    machine.inject_fault("aclrtFree")
    machine.close()
    assert rules(machine) == ["fault.unfired", "handle.leak"]


def test_a_script_that_never_closes_its_machine_ends_silently():
    code = "import aclnn_emu; x = aclnn_emu.Machine().tensor([7]); print(x.numpy(), x)"
    assert execute([sys.executable, "-c", code])[:3] == (0, "[7] <aclnn_emu.Tensor INT64[1]>\n", "")
