"""When the vendor's operators work on a copy in the workspace, so that an overlap is harmless.

Kernels want contiguous tensors. So an operator first copies any other input to its workspace, and
computes any other output there and copies it out at the end. The exceptions are here.
"""

import re

from aclnn_emu._base.products import Chip
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.plans import Plan, Use
from aclnn_emu._runtime.blocks import READ, SCRATCH, Access

_MATRIX_PRODUCT = r"Mat[Mm]ul|Mm|Addb?mm|Baddbmm|Gemm"
# Their register kernels follow an input's strides.
_READS_VIEWS = r"aclnn(Inplace)?(Adds?|Muls?|Divs?|GeTensor|GtScalar|Cat|Index|Any|Mean|ReduceSum)"


def is_staged(operator: Operator, chip: Chip, plan: Plan, read: Access, written: Access) -> bool:
    """Whether the one operand is read to its end before the other's first byte is written."""
    if read.mode != READ or written.mode == SCRATCH:
        return False
    operands = {each.name: each for each in plan.operands}
    source, target = operands[read.name], operands[written.name]
    if source.layout.size == target.layout.size == 1:  # a single element needs no copy
        return True
    if not source.layout.is_contiguous and not _is_read_in_place(operator, chip, source.layout):
        return True
    # A plain copy has no result of its own to compute, and a scatter updates a view where it is.
    is_plain_copy = operator.may_alias and source.use is Use.COPIED
    is_scatter = target.mode & READ and not operator.may_alias
    return not (target.layout.is_contiguous or is_plain_copy or is_scatter)


def _is_read_in_place(operator: Operator, chip: Chip, layout: Layout) -> bool:
    if re.search(_MATRIX_PRODUCT, operator.name):
        has_dense_rows = layout.strides[-1] == 1
        return layout.is_transposed or (chip.has_register_kernels and has_dense_rows)
    return chip.has_register_kernels and bool(re.fullmatch(_READS_VIEWS, operator.name))
