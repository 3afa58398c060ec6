"""Runs AscendCL and aclnn host programs on a CPU. docs/python.md describes these names."""

# Every compiled program imports this package, so it loads nothing, not even typing.
TYPE_CHECKING = False
__all__ = ["AclError", "Call", "Executor", "Finding", "Machine", "Step", "Tensor"]

if TYPE_CHECKING:
    from aclnn_emu._api import AclError, Call, Executor, Finding, Machine, Step, Tensor
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from aclnn_emu import _api

        return getattr(_api, name)

    def __dir__() -> list[str]:
        return __all__
