"""A cleaner may remove any file from the cache."""

import os
import shutil
from pathlib import Path

import pytest
from support.programs import cli

from aclnn_emu._toolkit.contents import missing_from

PROGRAM = '#include "acl/acl.h"\nint main(void) { return aclInit(0) || aclFinalize(); }\n'


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}


@pytest.fixture
def root(cache):
    return Path(cli("config", "--root", env=cache).stdout.strip())


def entries(root):
    return sorted(
        os.path.relpath(os.path.join(folder, name), root)
        for folder, folders, files in os.walk(root)
        for name in folders + files
    )


def test_the_loss_of_any_entry_is_seen(root, tmp_path):
    assert missing_from(root) == []
    # One in ten of the many operator headers stands for the rest.
    names = [n for i, n in enumerate(entries(root)) if "aclnnop/" not in n or i % 10 == 0]
    names.remove(".stamp")  # whose loss counts as an upgrade
    for name in names:
        (root / name).rename(tmp_path / "aside")
        missing = missing_from(root)
        (tmp_path / "aside").rename(root / name)
        assert name in missing


def test_doctor_restores_the_root_and_says_so(root, cache):
    before = entries(root)
    shutil.rmtree(root / "include/acl")
    for name in ("lib64/libopapi.so", "share/info/runtime/version.info", "set_env.sh"):
        (root / name).unlink()
    outcome = cli("doctor", env=cache)
    assert outcome.status == 0, outcome.stdout
    assert "laid out again, as it had lost include/acl and" in outcome.stdout
    assert entries(root) == before
    assert "laid out again" not in cli("doctor", env=cache).stdout


def test_a_build_that_lost_a_file_is_made_again(root, cache, tmp_path):
    (tmp_path / "program.c").write_text(PROGRAM)
    assert cli("run", "program.c", env=cache, cwd=tmp_path).status == 0
    (program,) = root.parent.glob("builds/*/program.out")
    for path in list(program.parent.iterdir()):
        path.unlink()
        outcome = cli("run", "program.c", env=cache, cwd=tmp_path)
        assert (outcome.status, outcome.stderr, path.exists()) == (0, "", True), path.name


@pytest.mark.parametrize("command", [["doctor"], ["config", "--root"], ["ops"]], ids=" ".join)
def test_a_downgrade_to_numpy_1_is_named(command, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import numpy, scipy\nnumpy.__version__ = '1.26.4'\n"
    )
    outcome = cli(*command, env={"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)})
    said = outcome.stdout + outcome.stderr
    assert (outcome.status, "Traceback" in said) == (125, False), said
    assert "operators need NumPy 2" in said and "a venv of its own" in said
