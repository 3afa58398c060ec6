"""`aclnn-emu install`, and the folders where builds look for libraries."""

import os

from support.programs import REPOSITORY, cli, execute

from aclnn_emu._toolkit.root import toolkit_root


def test_each_folder_that_samples_link_against_has_the_libraries():
    platform = f"{os.uname().machine}-linux"
    for folder in ("runtime/lib64/stub", f"{platform}/devlib", f"{platform}/lib64"):
        for name in ("ascendcl", "nnopbase", "ascend_hal"):
            assert (toolkit_root() / folder / f"lib{name}.so").is_file()


def test_an_installed_tree_builds_and_runs_a_program_without_the_cache(tmp_path):
    prefix = tmp_path / "my Ascend"
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    for _ in range(2):  # the second is an upgrade
        assert cli("install", prefix, env=env).status == 0
    script = (
        '. "$0/ascend-toolkit/set_env.sh" && cc "$1" -I"$0/ascend-toolkit/latest/include" '
        '-L"$0/cann/lib64" -L"$ASCEND_HOME_PATH/../../driver/lib64/driver" -lascendcl -lopapi '
        "-lascend_hal && env -i ./a.out"
    )
    sample = REPOSITORY / "samples/index_put_mask.c"
    outcome = execute(["sh", "-ec", script, prefix, sample], cwd=tmp_path, env=env)
    assert (outcome.stderr, outcome.stdout[-16:]) == ("", "result is right\n")
    assert (prefix / "driver/version.info").read_text().startswith("Version=")
    assert not (tmp_path / "cache").exists()


def test_a_real_installation_is_left_alone(tmp_path):
    (tmp_path / "driver").mkdir()
    outcome = cli("install", tmp_path)
    assert (outcome.status, os.listdir(tmp_path)) == (125, ["driver"])
    assert "driver exists and is not the emulator's" in outcome.stderr


def test_a_prefix_that_cannot_serve_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for prefix, words in ((tmp_path / "file", "file"), (tmp_path / "a:b", "':'"), ("", "empty")):
        outcome = cli("install", prefix)
        assert outcome.status in (2, 125)
        assert words in outcome.stderr
        assert "Traceback" not in outcome.stderr
