"""--verbose: the course's pages hold whole examples, and these are the corners."""

import ctypes

import numpy as np
from support.library import Acl
from support.programs import cli

from aclnn_emu._base.prototypes import UNEXPORTED_HEADER, runtime_prototypes


def test_values_and_failures_are_decoded(capfd):
    acl = Acl(verbose=1, soc="A2")
    acl.aclrtGetSocName()
    acl.aclFloat16ToFloat(0x3E00)
    acl.aclrtMalloc(None, 0, 0)
    acl.aclrtDestroyStream(0x1234)
    text = capfd.readouterr().err
    assert 'aclrtGetSocName() -> "Ascend910B' in text
    assert "aclFloat16ToFloat(value=15872) -> 1.5" in text
    assert "aclrtMalloc(devPtr=NULL, size=0, policy=ACL_MEM_MALLOC_HUGE_FIRST)" in text
    assert "-> 100000 ACL_ERROR_INVALID_PARAM" in text
    assert "aclrtDestroyStream(stream=an unknown handle)" in text


def test_a_scatter_shows_the_values_that_it_changes(capfd):
    acl = Acl(verbose=1)
    target, values = (acl.tensor(np.float32(each))[0] for each in (np.zeros(40), [7]))
    indices = acl.tensor_list([acl.tensor(np.int64([38]))[0]])
    assert acl.run("aclnnIndexPutImpl", target, indices, values, False, False) == 0
    assert "selfRef from element 38 = [0, 0] -> [7, 0]" in capfd.readouterr().err


def test_close_numbers_differ_and_a_large_output_is_summed_up(capfd):
    acl = Acl(verbose=1)
    values = np.float32([1234567, 1234568, 0.1, np.nan])
    target, values = (acl.tensor(each)[0] for each in (np.zeros(100_000, np.float32), values))
    indices = acl.tensor_list([acl.tensor(np.arange(99_996, 100_000))[0]])
    assert acl.run("aclnnIndexPutImpl", target, indices, values, False, False) == 0
    assert (
        "from element 99996 = [0, 0, 0, 0] -> [1234567, 1234568, 0.1, nan] "
        "(4 of 100,000 changed, min 0, max 1234568, 1 NaN)"
    ) in capfd.readouterr().err


def test_every_function_is_told_and_traced_whatever_its_arguments(capfd, tmp_path):
    acl = Acl(verbose=1, trace=tmp_path / "trace.json")
    names = [each.name for each in runtime_prototypes() if each.header != UNEXPORTED_HEADER]
    names = [name for name in names if "aclnn_emu" not in name]
    for name in names:
        function = getattr(acl, name)
        function(*(None if kind is ctypes.c_char_p else 0 for kind in function.argtypes))
    text = capfd.readouterr().err
    assert [name for name in names if f" {name}(" not in text] == []
    assert "emulator.internal" not in acl.rules
    assert cli("view", tmp_path / "trace.json").status == 0


def test_a_sweep_refuses_to_be_narrated():
    outcome = cli("run", "--fault-sweep", "--verbose", "true")
    assert (outcome.status, "--fault that the sweep prints" in outcome.stderr) == (2, True)
