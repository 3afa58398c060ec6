"""The operators whose aclnn functions the vendor generates from their definitions.

Their executors number their tensors, and `aclSetTensorAddr` and its kin go by that number (opbase,
individual_op_api.cpp). Their kernels are found by format, and are all for ND.
"""

from collections.abc import Sequence
from typing import Any

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._nn.layout import FORMATS, LIKE_ND
from aclnn_emu._nn.parameters import Input, Output, Parameter, Pointer, Typed, invalid
from aclnn_emu._nn.plans import Operand, Plan, Planning
from aclnn_emu._runtime.blocks import READ

_NAMES = """
    aclnnAddLayerNorm aclnnAddLayerNormGrad aclnnAddLora aclnnAddRmsNormCast aclnnAdvanceStep
    aclnnAdvanceStepV2 aclnnAmpUpdateScale aclnnAngleV2 aclnnApplyAdam aclnnApplyAdamWQuant
    aclnnApplyFusedEmaAdam aclnnBackgroundReplace aclnnBidirectionLSTM aclnnBidirectionLSTMV2
    aclnnBlendImagesCustom aclnnClippedSwiglu aclnnClippedSwigluGrad aclnnClippedSwigluV2
    aclnnCompressor aclnnCrossEntropyLoss aclnnCrossEntropyLossGrad
    aclnnCrossEntropySumExpAndIndexLogit aclnnDeepNorm aclnnDeepNormGrad aclnnDequantBias
    aclnnDequantSituQuant aclnnDequantSwigluQuant aclnnDequantSwigluQuantV2
    aclnnDynamicBlockMxQuant aclnnDynamicBlockQuant aclnnDynamicBlockQuantV2
    aclnnDynamicDualLevelMxQuant aclnnDynamicMxQuant aclnnDynamicMxQuantV2 aclnnDynamicMxQuantV3
    aclnnDynamicMxQuantWithDualAxis aclnnDynamicMxQuantWithDualAxisV2
    aclnnExpandIntoJaggedPermute aclnnFatreluMul aclnnForeachACosInplace aclnnForeachAbs
    aclnnForeachAcos aclnnForeachAddListInplace aclnnForeachAddScalar aclnnForeachAddScalarList
    aclnnForeachAddcdivList aclnnForeachAddcmulList aclnnForeachAddcmulScalar
    aclnnForeachAddcmulScalarList aclnnForeachAsin aclnnForeachAtan aclnnForeachCos
    aclnnForeachCosh aclnnForeachDivListInplace aclnnForeachDivScalarList aclnnForeachErf
    aclnnForeachErfc aclnnForeachExp aclnnForeachExpm1 aclnnForeachLog aclnnForeachLog10
    aclnnForeachLog1p aclnnForeachLog2 aclnnForeachLogInplace aclnnForeachMaximumList
    aclnnForeachMaximumScalar aclnnForeachMaximumScalarList aclnnForeachMinimumList
    aclnnForeachMinimumScalar aclnnForeachMinimumScalarList aclnnForeachMulListInplace
    aclnnForeachMulScalar aclnnForeachMulScalarInplace aclnnForeachMulScalarList aclnnForeachNeg
    aclnnForeachNonFiniteCheckAndUnscale aclnnForeachNorm aclnnForeachPowList
    aclnnForeachPowScalar aclnnForeachPowScalarAndTensor aclnnForeachPowScalarList
    aclnnForeachReciprocal aclnnForeachRoundOffNumber aclnnForeachSigmoid aclnnForeachSign
    aclnnForeachSin aclnnForeachSinh aclnnForeachSubList aclnnForeachSubListInplace
    aclnnForeachSubScalar aclnnForeachSubScalarInplace aclnnForeachSubScalarList aclnnForeachTan
    aclnnForeachTanh aclnnForeachZeroInplace aclnnGeluMul aclnnGemmaRmsNorm aclnnGroupNormSwish
    aclnnGroupNormSwishGrad aclnnGroupedDynamicBlockQuant aclnnGroupedDynamicBlockQuantV2
    aclnnGroupedDynamicMxQuantWithDualAxis aclnnInplaceAddRmsNorm
    aclnnInplacePartialRotaryMulGrad aclnnIsInf aclnnKvRmsNormRopeCache
    aclnnKvRmsNormRopeCacheV2 aclnnLogit aclnnLogitGrad aclnnMaskedSoftmaxWithRelPosBias
    aclnnMoeComputeExpertTokens aclnnMoeFinalizeRouting aclnnMoeGatingTopKBackward
    aclnnMoeGatingTopKSoftmax aclnnMoeGatingTopKSoftmaxV2 aclnnMoeInitRouting
    aclnnMoeInitRoutingQuant aclnnMoeInitRoutingQuantV2 aclnnMoeTokenPermuteWithEpGrad
    aclnnMoeTokenUnpermuteWithEp aclnnMoeTokenUnpermuteWithEpGrad
    aclnnMoeTokenUnpermuteWithRoutingMapGrad aclnnMrgbaCustom aclnnMxToBlockMxQuant
    aclnnRasterizer aclnnRepeatInterleaveGrad aclnnRmsNorm aclnnRmsNormDynamicQuant
    aclnnRmsNormGrad aclnnRotaryPositionEmbeddingGrad aclnnScatterDiv aclnnScatterList
    aclnnScatterMax aclnnScatterMin aclnnScatterMul aclnnScatterPaCache
    aclnnSimThreadExponential aclnnSituGlu aclnnSituGluGrad aclnnSituMxQuant aclnnSquaredRelu
    aclnnSwiGlu aclnnSwiGluGrad aclnnSwiGluQuant aclnnSwiGluQuantV2
    aclnnSwigluBackwardMxQuantWithDualAxis aclnnSwigluGroup aclnnSwigluGroupQuant
    aclnnSwigluGroupQuantGrad aclnnSwigluMxQuant aclnnSwigluMxQuantWithDualAxis
    aclnnTopKTopPSample aclnnTopKTopPSampleV2 aclnnTransformBiasRescaleQkv
"""
NUMBERED = frozenset(_NAMES.split())
# These have an array after their last input tensor, and no prototype shows if that has a number.
_OTHERS = """
    aclnnCoalesceSparse aclnnKvQuantSparseFlashAttention aclnnKvQuantSparseFlashAttentionV2
    aclnnMaskedCausalConv1d aclnnMaskedCausalConv1dBackward aclnnMoeReRouting
    aclnnMoeTokenPermuteWithEp aclnnStridedSliceAssignV2
"""
GENERATED = NUMBERED.union(_OTHERS.split())
# These check their arguments themselves, and then hand them to a generated function.
_WRAPPED = """
    aclnnAllGatherMatmul aclnnAllGatherMatmulV2 aclnnAlltoAllMatmul aclnnAlltoAllMatmulV2
    aclnnAlltoAllQuantMatmul aclnnAlltoAllQuantMatmulV2 aclnnAlltoAllvGroupedMatMul
    aclnnAlltoAllvGroupedMatMulV2 aclnnGroupedMatMulAlltoAllv aclnnGroupedMatMulAlltoAllvV2
    aclnnIncreFlashAttention aclnnIncreFlashAttentionV2 aclnnIncreFlashAttentionV3
    aclnnIncreFlashAttentionV4 aclnnInterleaveRope aclnnLightningIndexer aclnnMatmulAllReduce
    aclnnMatmulAllReduceAddRmsNorm aclnnMatmulAllReduceV2 aclnnMatmulAllReduceV3
    aclnnMatmulAlltoAll aclnnMatmulAlltoAllV2 aclnnMatmulReduceScatter aclnnMatmulReduceScatterV2
    aclnnMlaProlog aclnnMlaPrologV2WeightNz aclnnMlaPrologV3WeightNz aclnnMlaPrologV4WeightNz
    aclnnMoeDistributeCombine aclnnMoeDistributeCombineAddRmsNorm
    aclnnMoeDistributeCombineAddRmsNormV2 aclnnMoeDistributeCombineV2 aclnnMoeDistributeCombineV3
    aclnnMoeDistributeCombineV4 aclnnMoeDistributeDispatch aclnnMoeDistributeDispatchV2
    aclnnMoeDistributeDispatchV3 aclnnMoeDistributeDispatchV4 aclnnMoeUpdateExpert
    aclnnNormRopeConcat aclnnQuantAllReduce aclnnQuantLightningIndexer aclnnQuantMatmulAllReduce
    aclnnQuantMatmulAllReduceAddRmsNorm aclnnQuantMatmulAllReduceV2 aclnnQuantMatmulAllReduceV3
    aclnnQuantMatmulAllReduceV4 aclnnQuantMatmulAllReduceV5 aclnnQuantMatmulAlltoAll
    aclnnQuantMatmulAlltoAllV2 aclnnQuantReduceScatter aclnnScaledMaskedSoftmax
    aclnnScaledMaskedSoftmaxBackward aclnnSparseFlashAttention aclnnSparseFlashAttentionV2
    aclnnWeightQuantMatmulAllReduce aclnnWeightQuantMatmulAllReduceAddRmsNorm
    aclnnWeightQuantMatmulAllReduceV2
"""
WRITE_DENSELY = GENERATED.union(_WRAPPED.split())


def require_kernel_format(operator: str, parameters: Sequence[Parameter], operand: Operand) -> None:
    """For an operand that is not like ND. Of a list, only the first tensor counts."""
    parameter = next(each for each in parameters if each.alias == operand.alias)
    is_first = operand.name in (parameter.name, parameter.name + "[0]")
    if operator in GENERATED and is_first and not getattr(parameter, "tiled", False):
        allowed = ", ".join(sorted(FORMATS[each] for each in LIKE_ND))
        raise invalid(f"{operand.name} has format {operand.layout.format_name}; allowed: {allowed}")


def escapes_tiling(operator: str, pairs: Sequence[tuple[Parameter, Any]], refusal: Failure) -> bool:
    """No tiling runs if every output is empty (opbase, indv_executor.cpp)."""
    outputs = [x for each, value in pairs if isinstance(each, Output) for x in each.members(value)]
    is_tiling = operator in GENERATED and refusal.status is Status.INNER_TILING_ERROR
    return is_tiling and bool(outputs) and not any(layout.size for _, layout in outputs)


def warn_of_strided_output(operator: str, operand: Operand, planning: Planning) -> None:
    """Only inputs get dense copies (opbase, indv_executor_tensor.cpp)."""
    given = f"{operand.name} has strides {list(operand.layout.strides)}"
    if operator in WRITE_DENSELY and not any(given in each for _, each in planning.warnings):
        planning.warn_of_product(f"{given}, but a card writes it as if it were contiguous")


def slots(parameters: Sequence[Parameter], plan: Plan, mode: int) -> list[list[int | None]]:
    """For each input, or each output, the positions of its tensors among the plan's operands.

    A null tensor, a scalar and an array among the inputs take a number too, and stand as None.
    """
    inputs_end = max(
        at + 1
        for at, each in enumerate(parameters)
        if not at or (isinstance(each, Typed) and getattr(each, "mode", READ) & READ)
    )
    return [
        [at for at, operand in enumerate(plan.operands) if operand.alias == each.alias] or [None]
        for place, each in enumerate(parameters)
        if (
            each.mode & mode
            if isinstance(each, Input)
            else isinstance(each, Pointer) and mode == READ and place < inputs_end
        )
    ]
