"""Calls whose executors cannot repeat, because a card does more for them than launch kernels.

Only aclSetAclOpExecutorRepeatable asks, so this is apart from the declarations. Each condition
takes arguments by the vendor's names, and `chip`.
"""

from collections.abc import Callable
from typing import Any

from aclnn_emu._nn.plans import Plan
from aclnn_emu._nn.steps import step_of
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo

_LARGEST_COPY = {"*": 400_000, "910": 800_000, "310P": 31, "310B": 0}  # tensor_move.cpp
_MOST_WEIGHTS_FOR_AI_CPU = 5000
_Conditions = dict[str, Callable[..., object]]


def _is_copied(source: TensorInfo, out: TensorInfo, chip: kit.Chip) -> bool:
    """Whether a tensor that reaches the final copy unchanged goes by a transfer, not a kernel."""
    is_small = source.nbytes <= _LARGEST_COPY.get(chip.family, _LARGEST_COPY["*"])
    return is_small and source.dtype is out.dtype and source.is_contiguous and out.is_contiguous


def _copied_if(*dtypes: DType) -> Callable[..., bool]:
    return lambda self, out, chip: self.dtype in dtypes and _is_copied(self, out, chip)


def _is_chance(probability: float) -> bool:
    return 0 < probability < 1


_TRANSFERS: _Conditions = {
    "Abs": _copied_if(DType.UINT8, DType.BOOL),
    "Relu": _copied_if(DType.UINT8),
    "Floor NanToNum": _copied_if(*kit.INTEGERS),
    "Real": _copied_if(DType.FLOAT, DType.FLOAT16),
    "Cast Scatter ScatterValue": lambda self, out, chip: _is_copied(self, out, chip),
    "Flatten": lambda self, out, chip: chip.has_register_kernels and _is_copied(self, out, chip),
    "ScatterAdd": lambda self, out, chip: (
        (chip.has_register_kernels or self.dtype.bits < 64) and _is_copied(self, out, chip)
    ),
    "ScatterNd": lambda data, out, chip: _is_copied(data, out, chip),
    "IndexAdd": lambda self, dim, out, chip: (
        self.dtype in kit.FLOATS and not dim and _is_copied(self, out, chip)
    ),
    "IndexCopy": lambda selfRef, dim, outRef, chip: not dim and _is_copied(selfRef, outRef, chip),
    "Cat MinN": lambda tensors, out, chip: len(tensors) == 1 and _is_copied(tensors[0], out, chip),
    "SplitWithSize": lambda self, out, chip: len(out) == 1 and _is_copied(self, out[0], chip),
    "SplitTensor": lambda self, splitSections, dim, out, chip: (
        splitSections == self.shape[dim] and _is_copied(self, out[0], chip)
    ),
    "ConstantPadNd": lambda self, pad, out, chip: not any(pad) and _is_copied(self, out, chip),
    "RepeatInterleaveInt RepeatInterleaveIntWithDim": lambda self, repeats, out, chip: (
        repeats == 1 and _is_copied(self, out, chip)
    ),
    "MeanV2": lambda self, dim, noopWithEmptyAxes, out, chip: (
        noopWithEmptyAxes and not dim and _is_copied(self, out, chip)
    ),
    "ReduceLogSum": lambda data, axes, noopWithEmptyAxes, reduce, chip: (
        noopWithEmptyAxes and not axes and _is_copied(data, reduce, chip)
    ),
    "BatchNormReduceBackward": lambda sumDy, inputG, biasG: (
        inputG and biasG and sumDy.dtype is DType.FLOAT
    ),
}
_DRAWS: _Conditions = {  # on the products that have a unit for random numbers
    "InplaceUniform InplaceUniformTensor InplaceNormal InplaceNormalTensor": lambda: True,
    "InplaceRandom InplaceRandomTensor": lambda: True,
    "Bernoulli InplaceBernoulli": lambda prob: _is_chance(kit.number(prob)),
    "Dropout": lambda p, train, chip: chip.has_dsa_dropout and train and _is_chance(p),
    "DropoutGenMaskV2 DropoutGenMaskV2Tensor": lambda prob: _is_chance(prob),
    "Multinomial": lambda self: self.shape[-1] > _MOST_WEIGHTS_FOR_AI_CPU,
    "RReluWithNoise InplaceRReluWithNoise": lambda training: training,
}


def _holds(conditions: _Conditions, operator: str, values: dict[str, Any]) -> bool:
    return any(
        step_of(condition).evaluate(values)
        for names, condition in conditions.items()
        if operator.removeprefix("aclnn") in names.split()
    )


def single_use_because(operator: kit.Operator, plan: Plan, chip: kit.Chip) -> str:
    """The cause, if there is one that phase 1 has not noted."""
    if type(operator) is not kit.Operator or plan.run is None:
        return ""
    pairs = zip(operator.parameters, plan.decoded, strict=True)
    values = {each.name: each.restore(value) for each, value in pairs} | {"chip": chip}
    if _holds(_TRANSFERS, operator.name, values):
        return "a card copies a tensor for it by a transfer"
    if chip.has_dsa and _holds(_DRAWS, operator.name, values):
        return f"the {chip.family} draws its numbers in a task that is no kernel"
    return ""
