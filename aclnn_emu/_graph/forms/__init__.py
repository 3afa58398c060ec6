"""The IR operators, by family. A row only arranges calls of aclnn operators, and their shapes."""

from aclnn_emu._graph.forms import (  # noqa: F401
    activations,
    binary,
    core,
    draws,
    experts,
    images,
    indexing,
    norms,
    quantization,
    reductions,
    sequences,
    shapes,
    slices,
    training,
    unary,
)
from aclnn_emu._graph.signatures import FORMS

__all__ = ["FORMS"]
