"""An operator project's generated interface, from its prototypes to its statuses."""

import ctypes
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.library import Acl
from support.programs import REPOSITORY, cli, execute

import aclnn_emu
from aclnn_emu._toolkit.root import compile_flags

PROJECT = Path(__file__).resolve().with_name("project")
STAND_IN = REPOSITORY / "samples" / "stand_in" / "scaled_add.json"
OPS = [PROJECT, STAND_IN]  # together, so that all these tests share one toolkit root
X = np.arange(100, dtype=np.float32)


@pytest.fixture
def m():
    with aclnn_emu.Machine(ops=OPS) as machine:
        yield machine


def refusal(m, *call):
    with pytest.raises(aclnn_emu.AclError) as raised:
        m.call(*call)
    return raised.value.status, m.findings[-1]


def affine(m, x, factor, bias=None, mode=None):
    out = m.empty(x.shape, x.dtype)
    m.call("Affine", x, factor, bias, mode, out)
    return out.numpy()


def test_the_prototypes_follow_the_definition(m):
    def parameters(header, name):
        text = (m.root / "opp/vendors/customize/op_api/include" / header).read_text()
        return text.partition(f" {name}GetWorkspaceSize(")[2].partition(", uint64_t *")[0]

    assert parameters("aclnn_affine.h", "aclnnAffine") == (
        "const aclTensor *x, const aclScalar *scaleFactor, const aclTensor *biasOptional, "
        "char *modeOptional, const aclTensor *out"
    )
    shared = "aclTensorList *xsRef, const {} *shifts, const aclFloatArray *extraOptional"
    assert parameters("aclnn_shift_each.h", "aclnnShiftEach") == shared.format("aclIntArray")
    assert parameters("aclnn_shift_each.h", "aclnnShiftEachTensor") == shared.format("aclTensor")
    assert parameters("aclnn_shift_each_v2.h", "aclnnShiftEachV2").endswith(", double nudge")


def test_the_generated_header_brings_the_statuses(m, tmp_path):
    (tmp_path / "user.c").write_text('#include "aclnn_affine.h"\nint well = ACLNN_SUCCESS;\n')
    assert execute(["cc", "-fsyntax-only", *compile_flags(m.root), tmp_path / "user.c"]).status == 0


def test_template_keys_scalars_and_optional_inputs(m):
    np.testing.assert_array_equal(affine(m, X, 0.5), X / 2)
    whole = X.astype(np.int32)
    np.testing.assert_array_equal(affine(m, whole, 3, whole), 4 * whole)
    assert m.findings == []


@pytest.mark.parametrize(("soc", "cores"), [(None, 40), ("910B1", 48), ("A3", 48)])
def test_tiling_sees_the_named_product_or_else_the_projects_own(soc, cores):
    with aclnn_emu.Machine(ops=OPS, soc=soc) as m:
        assert affine(m, X, 1, mode="cores")[0] == cores


def test_a_product_without_a_config_has_no_kernel():
    with aclnn_emu.Machine(ops=OPS, soc="950") as m:
        assert refusal(m, "Affine", X, 1, None, None, m.empty(100, "f4"))[0] == 561003


def test_lists_values_versions_and_the_older_tiling_data(m):
    xs = [m.tensor(X.reshape(4, 25)), m.tensor(np.float32(7))]
    m.call("ShiftEach", xs, [1, 2], None)
    m.call("ShiftEachV2", xs, [10, 20], [0.25, 2], 0.25)
    m.call("ShiftEachTensor", xs, np.int64([1000, 2000]), [])
    np.testing.assert_array_equal(xs[0].numpy().ravel(), X + 101.5 + 12.5 + 1100)
    assert xs[1].numpy() == 7 + 102.5 + 22.5 + 2100
    assert m.prepare("ShiftEach", xs, [1, 2], None).workspace_size == (16 << 20) + 32
    assert m.findings == []


def test_phase_1_refuses(m):
    out = m.empty(100, "f4")
    assert refusal(m, "Affine", None, 1, None, None, out)[0] == 161001
    status, finding = refusal(m, "Affine", X.astype("i4"), 1, None, None, out)
    assert status == 161002
    assert "(x, out) are (INT32, FLOAT); the OpDef allows (FLOAT, FLOAT), (INT32" in finding.message
    status, finding = refusal(m, "Affine", X, 1, None, "refuse", out)
    assert (status, finding.message.endswith("mode is refuse")) == (561002, True)


def test_a_crash_in_tiling_names_its_line(m):
    source = PROJECT / "op_host" / "repository_style.cpp"
    line = source.read_text().partition("@crash")[0].count("\n") + 1
    status, finding = refusal(m, "Affine", X, 1, None, "crash", m.empty(100, "f4"))
    assert (status, finding.history["stopped"].location) == (561002, f"{source}:{line}")


def test_an_operator_without_outputs_may_write_to_its_input(m):
    x = m.tensor(X[:2])
    m.call("NoOutput", x)
    assert (x.numpy().tolist(), m.findings) == ([0, 7], [])


def test_empty_outputs_need_no_tiling(m):
    assert affine(m, X[:0], 1, mode="crash").size == 0


def test_a_kernel_that_does_not_compile_is_explained(m):
    status, finding = refusal(m, "Broken", X, m.empty(100, "f4"))
    assert (status, finding.rule) == (561003, "operator.failed")
    assert f"\n  {PROJECT}/op_kernel/broken.cpp:5:5: error" in str(finding)
    _, finding = refusal(m, "OnCube", X, m.empty(100, "f4"))
    assert "uses the cube unit (matmul at " in finding.message
    assert "error: " not in str(finding)


def test_it_replaces_a_built_in_operator_and_may_fill_its_last_block(m):
    out = m.empty(3, "f4")
    m.call("Sqrt", X[2:5], out)
    assert (out.numpy().tolist(), m.findings) == ([-2, -3, -4], [])


@pytest.fixture
def acl(m, request):
    """The C interface, on the root that has the project."""
    acl = Acl(**getattr(request, "param", {"soc": "A2", "schedule": "late"}))
    library = ctypes.CDLL(str(m.root / "lib64/libopapi.so"))
    pointer = ctypes.c_void_p
    for name, count in (("aclnnAffine", 5), ("aclnnSqrt", 2)):
        getattr(library, name + "GetWorkspaceSize").argtypes = [pointer] * (count + 2)
        getattr(library, name).argtypes = [pointer, ctypes.c_uint64, pointer, pointer]
    first, acl.library = acl.library, type("Both", (), {})()
    for source, names in ((first, vars(first)), (library, vars(library))):
        vars(acl.library).update({n: getattr(source, n) for n in names if n.startswith("acl")})
    return acl


def test_a_view_is_copied_only_if_its_definition_says_so(acl):
    view = acl.describe(acl.upload(X), [50], "FLOAT", strides=[2], storage=[100])
    out, address = acl.tensor(X[:50])
    assert acl.run("aclnnAffine", view, acl.scalar(2.0), None, None, out) == 0
    np.testing.assert_array_equal(acl.download(address, 50, "f4"), 2 * X[::2])
    status, size, executor = acl.prepare("aclnnAffine", out, acl.scalar(2.0), view, None, out)
    assert (status, acl.aclnnAffine(None, size, executor, None)) == (0, 561000)


def test_a_last_block_that_reaches_another_argument_is_an_overlap(acl):
    address = acl.upload(X)
    out, x = (acl.describe(address, [4], "FLOAT", offset=at, storage=[100]) for at in (0, 4))
    assert (acl.run("aclnnSqrt", x, out), acl.rules) == (0, ["memory.overlap"])


@pytest.mark.parametrize("acl", [{}], indirect=True, ids=["no product named"])
@pytest.mark.parametrize("count", [8, 1 << 18])
def test_a_project_that_runs_as_its_own_product_has_that_products_padding(acl, count):
    x, address = acl.tensor(X[2:3])[0], acl.upload(np.zeros(count, "f4"))
    last = acl.describe(address, [1], "FLOAT", offset=count - 1, storage=[count])
    assert (acl.run("aclnnSqrt", x, last), acl.rules) == (0, [])
    assert acl.download(address, count, "f4")[-1] == -2


def test_a_launch_is_a_task_that_the_checkers_see(acl):
    fresh = acl.describe(acl.malloc(32), [8], "FLOAT")
    out, address = acl.tensor(X[:8])
    acl.launch("aclnnSqrt", fresh, out)
    acl.download(address, 8, "f4")
    acl.ok("aclrtSynchronizeStream", None)
    assert sorted(acl.rules) == ["memory.uninitialized", "stream.missing-sync"]


def test_a_json_definition_takes_a_numpy_body(m):
    out = m.empty(100, "f2")
    m.call("ScaledAdd", X.astype("f2"), X.astype("f2"), 2.0, out)
    np.testing.assert_array_equal(out.numpy(), 3 * X)
    assert refusal(m, "ScaledAdd", X, X, 2.0, out)[0] == 161002


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[{", "line 1"),
        ("[3]", "not a list of objects"),
        ('\ufeff{"op": "Foo"}', "lacks 'output_desc'"),
        (json.dumps({"op": "Foo", "output_desc": [{"name": "y", "type": "fp7"}]}), "is no dtype"),
        (json.dumps({"op": "Foo", "output_desc": [{"name": "y", "type": "half"}]}), "function foo"),
    ],
)
def test_a_bad_definition_is_explained(tmp_path, text, said):
    (tmp_path / "foo.json").write_text(text)
    (tmp_path / "foo.py").touch()
    with pytest.raises(ValueError, match=said):
        aclnn_emu.Machine(ops=tmp_path / "foo.json")


def test_a_project_that_cannot_be_served_gets_one_message(tmp_path):
    def said():
        outcome = cli("config", "--root", "--ops", project)
        assert (outcome.status, outcome.stdout, "Traceback" in outcome.stderr) == (125, "", False)
        return outcome.stderr

    project = tmp_path / "my 算子"
    project.mkdir()
    assert "it has no op_host" in said()
    shutil.copytree(PROJECT / "op_kernel", project / "op_kernel")
    (project / "op_host").mkdir()
    (project / "op_host/a.cpp").write_bytes(b"\xef\xbb\xbf// \xcb\xe3\r\nint x = ;\r\n")
    assert f"{project}/op_host/a.cpp:2:" in said()
    (project / "op_host/aclnn_abs.cpp").write_text(
        "int aclnnAbsGetWorkspaceSize() { l0op::Abs(); }"
    )
    assert "writes aclnnAbs by hand with the l0op interface" in said()
