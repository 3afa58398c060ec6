"""The IR operators, by family. A row only arranges calls of aclnn operators, and their shapes."""

from aclnn_emu._graph.forms import (  # noqa: F401
    activations,
    binary,
    core,
    reductions,
    shapes,
    unary,
)
from aclnn_emu._graph.signatures import FORMS

__all__ = ["FORMS"]
