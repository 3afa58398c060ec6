"""The operators whose aclnn functions the vendor generates from their definitions.

Their executors number their tensors, and `aclSetTensorAddr` and its kin go by that number (opbase,
individual_op_api.cpp). Those with an array after their last input tensor are left out, since the
prototype does not show whether it has a number.
"""

from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import Input, Pointer, Typed
from aclnn_emu._nn.plans import Plan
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
GENERATED = frozenset(_NAMES.split())


def slots(operator: Operator, plan: Plan, mode: int) -> list[list[int | None]]:
    """For each input, or each output, the positions of its tensors among the plan's operands.

    A null tensor, a scalar and an array among the inputs take a number too, and stand as None.
    """
    inputs_end = max(
        at + 1
        for at, each in enumerate(operator.parameters)
        if not at or (isinstance(each, Typed) and getattr(each, "mode", READ) & READ)
    )
    return [
        [at for at, operand in enumerate(plan.operands) if operand.alias == each.alias] or [None]
        for place, each in enumerate(operator.parameters)
        if (
            each.mode & mode
            if isinstance(each, Input)
            else isinstance(each, Pointer) and mode == READ and place < inputs_end
        )
    ]
