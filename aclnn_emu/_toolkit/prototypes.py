"""Moved to aclnn_emu._base.prototypes; import it from there."""

from aclnn_emu._base.prototypes import UNEXPORTED_HEADER, Prototype, runtime_prototypes

__all__ = ["UNEXPORTED_HEADER", "Prototype", "runtime_prototypes"]
