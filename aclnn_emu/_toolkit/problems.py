"""Why a program cannot be built or started."""


class ToolkitError(Exception):
    def __init__(self, problem: str, fix: str, compiler_output: str = "") -> None:
        super().__init__(f"{problem}\n  fix: {fix}")
        self.compiler_output = compiler_output
