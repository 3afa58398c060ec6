import pytest
from support.programs import REPOSITORY, compile_program, run_program


@pytest.fixture
def traced(tmp_path):
    """Runs a source of the repository, and returns the trace's path and the outcome."""

    def run(source, *arguments, **settings):
        path = tmp_path / "my trace.json"
        program = compile_program(REPOSITORY / source)
        return path, run_program(program, tmp_path, *arguments, trace=path, **settings)

    return run
