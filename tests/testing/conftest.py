import sys
from pathlib import Path

import pytest
from support.programs import compile_program, execute

SCENARIOS = Path(__file__).parent / "programs" / "scenarios.c"


@pytest.fixture(scope="session")
def scenarios():
    return compile_program(SCENARIOS)


@pytest.fixture(scope="session")
def run_pytest():
    """Names the plugin's module, so that it works whether or not the entry point is installed."""

    def run(*arguments, cwd):
        plugin = ["-p", "aclnn_emu._pytest.plugin", "-p", "no:cacheprovider"]
        command = [sys.executable, "-m", "pytest", *plugin, *arguments]
        return execute(command, cwd=cwd, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})

    return run
