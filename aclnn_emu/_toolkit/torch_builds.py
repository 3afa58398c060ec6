"""Whether the installed torch suits torch_npu, told without importing either."""

from importlib.util import find_spec
from pathlib import Path

from aclnn_emu._base.problems import ToolkitError


def has_torch_npu() -> bool:
    return find_spec("torch_npu") is not None


def require_cpu_build() -> str:
    """pip takes the build for CUDA from PyPI, and torch_npu then aborts without saying why."""
    torch = find_spec("torch")
    if not torch or not torch.origin:
        raise ToolkitError("torch_npu is installed, but torch is not", "install torch's CPU build")
    if Path(torch.origin).with_name("lib").joinpath("libc10_cuda.so").exists():
        raise ToolkitError(
            "torch is the build for CUDA, beside which torch_npu cannot load",
            "pip uninstall torch, then install the same version from PyTorch's index for the CPU",
        )
    return "has torch's CPU build"
