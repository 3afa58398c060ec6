"""Why a program cannot be built or started."""


class ToolkitError(Exception):
    def __init__(self, problem: str, fix: str, compiler_output: str = "") -> None:
        super().__init__(f"{problem}\n  fix: {fix}")
        self.compiler_output = compiler_output


def broken_installation(error: ImportError) -> ToolkitError:
    fix = "reinstall aclnn-emu with pip; beside a client that pins NumPy 1, in a venv of its own"
    return ToolkitError(str(error), fix)
