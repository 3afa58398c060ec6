"""The products on which both the vendor's page and its source rule an operator out.

The pages alone deny much that real programs use, so `product.unlisted` needs both.
docs/products.md says what counts as agreement.
"""

_OPERATORS_BY_FAMILIES = {
    "310B": """
        aclnnBatchNorm aclnnEmbeddingBag aclnnInplaceRemainderTensorScalar
        aclnnInplaceRemainderTensorTensor aclnnLinspace aclnnRemainderScalarTensor
        aclnnRemainderTensorScalar aclnnRemainderTensorTensor aclnnRmsNorm
        aclnnUpsampleBilinear2dBackwardV2
    """,
    "310B 910": """
        aclnnAddLayerNorm aclnnAddLayerNormGrad aclnnAddRmsNorm aclnnApplyRotaryPosEmb
        aclnnApplyRotaryPosEmbV2 aclnnDeepNorm aclnnDeepNormGrad aclnnFastLayerNorm
        aclnnForeachNonFiniteCheckAndUnscale aclnnGeGlu aclnnGeGluBackward aclnnGeGluV3
        aclnnGeGluV3Backward aclnnGroupNormSilu aclnnGroupNormSiluV2 aclnnInplaceAddRmsNorm
        aclnnIsInf aclnnIsNegInf aclnnIsPosInf aclnnMaskedSoftmaxWithRelPosBias
        aclnnRotaryPositionEmbedding aclnnRotaryPositionEmbeddingV2 aclnnSwiGlu aclnnSwiGluGrad
        aclnnUpsampleNearestExact3d aclnnWeightQuantBatchMatmulV2
    """,
    "310P 310B": """
        aclnnAdaptiveMaxPool2dBackward aclnnAdaptiveMaxPool3dBackward aclnnAngleV2 aclnnBernoulli
        aclnnBernoulliTensor aclnnFusedSgd aclnnInplaceBernoulli aclnnInplaceBernoulliTensor
    """,
    "310P 310B 910": """
        aclRfft1D aclStft aclnnAdaLayerNormV2 aclnnAdaptiveMaxPool3d aclnnAddN aclnnAddRmsNormCast
        aclnnAmpUpdateScale aclnnApplyFusedEmaAdam aclnnApplyTopKTopP aclnnAvgPool3dBackward
        aclnnCdist aclnnCdistBackward aclnnChunkCat aclnnClippedSwiglu aclnnClippedSwigluGrad
        aclnnClippedSwigluV2 aclnnCrossEntropyLoss aclnnCrossEntropyLossGrad
        aclnnFakeQuantPerChannelAffineCachemask aclnnFakeQuantPerTensorAffineCachemask
        aclnnFlashAttentionScore aclnnFlashAttentionScoreGrad aclnnFlashAttentionScoreGradV2
        aclnnFlashAttentionScoreGradV3 aclnnFlashAttentionScoreGradV4 aclnnFlashAttentionScoreV2
        aclnnFlashAttentionScoreV3 aclnnFlashAttentionScoreV4 aclnnFlashAttentionUnpaddingScoreGrad
        aclnnFlashAttentionUnpaddingScoreGradV2 aclnnFlashAttentionUnpaddingScoreGradV3
        aclnnFlashAttentionUnpaddingScoreGradV4 aclnnFlashAttentionUnpaddingScoreGradV5
        aclnnFlashAttentionVarLenScore aclnnFlashAttentionVarLenScoreV2
        aclnnFlashAttentionVarLenScoreV3 aclnnFlashAttentionVarLenScoreV4
        aclnnFlashAttentionVarLenScoreV5 aclnnForeachAbs aclnnForeachAcos aclnnForeachAddList
        aclnnForeachAddListV2 aclnnForeachAddScalar aclnnForeachAddScalarList
        aclnnForeachAddScalarV2 aclnnForeachAddcdivList aclnnForeachAddcdivScalar
        aclnnForeachAddcdivScalarList aclnnForeachAddcdivScalarV2 aclnnForeachAddcmulList
        aclnnForeachAddcmulScalar aclnnForeachAddcmulScalarList aclnnForeachAddcmulScalarV2
        aclnnForeachAsin aclnnForeachAtan aclnnForeachCopy aclnnForeachCos aclnnForeachCosh
        aclnnForeachDivList aclnnForeachDivScalar aclnnForeachDivScalarList aclnnForeachDivScalarV2
        aclnnForeachErf aclnnForeachErfc aclnnForeachExp aclnnForeachExpm1 aclnnForeachLerpList
        aclnnForeachLerpScalar aclnnForeachLog aclnnForeachLog10 aclnnForeachLog1p aclnnForeachLog2
        aclnnForeachMaximumList aclnnForeachMaximumScalar aclnnForeachMaximumScalarList
        aclnnForeachMaximumScalarV2 aclnnForeachMinimumList aclnnForeachMinimumScalar
        aclnnForeachMinimumScalarList aclnnForeachMinimumScalarV2 aclnnForeachMulList
        aclnnForeachMulScalar aclnnForeachMulScalarList aclnnForeachMulScalarV2 aclnnForeachNeg
        aclnnForeachNorm aclnnForeachPowList aclnnForeachPowScalar aclnnForeachPowScalarAndTensor
        aclnnForeachPowScalarList aclnnForeachPowScalarV2 aclnnForeachReciprocal aclnnForeachSigmoid
        aclnnForeachSign aclnnForeachSin aclnnForeachSinh aclnnForeachSqrt aclnnForeachSubList
        aclnnForeachSubListV2 aclnnForeachSubScalar aclnnForeachSubScalarList
        aclnnForeachSubScalarV2 aclnnForeachTan aclnnForeachTanh aclnnForeachZeroInplace
        aclnnFusedAdamw aclnnFusedCrossEntropyLossWithMaxSum aclnnGeluMul aclnnGemmaRmsNorm
        aclnnGroupNormSwish aclnnGroupNormSwishGrad aclnnHeaviside aclnnIndexFill
        aclnnInplaceIndexFill aclnnInplaceNanToNum aclnnInplacePartialRotaryMul aclnnInterleaveRope
        aclnnLinalgCholesky aclnnLogit aclnnLogitGrad aclnnMaxPool2dWithIndices
        aclnnMaxPool2dWithIndicesBackward aclnnMaxPool3dWithArgmax aclnnMaxPool3dWithArgmaxBackward
        aclnnModulateBackward aclnnNanToNum aclnnNormRopeConcat aclnnNormRopeConcatBackward
        aclnnReduceNansum aclnnRopeWithSinCosCache aclnnRopeWithSinCosCacheV2
        aclnnRotaryPositionEmbeddingGrad aclnnSimThreadExponential aclnnSituGlu aclnnSituGluGrad
        aclnnSquaredRelu aclnnTopKTopPSampleV2 aclnnTransformBiasRescaleQkv aclnnUpsampleBicubic2dAA
        aclnnUpsampleBicubic2dAAGrad aclnnUpsampleBilinear2dAA aclnnUpsampleBilinear2dAABackward
        aclnnUpsampleNearestExact1dBackward aclnnUpsampleNearestExact2dBackward
        aclnnUpsampleNearestExact3dBackward
    """,
    "310P 310B 910 950": """
        aclnnAdaLayerNorm aclnnAdaLayerNormBackward aclnnFatreluMul aclnnFusedLinearOnlineMaxSum
        aclnnGRU aclnnGRUBackward aclnnThnnFusedLstmCell aclnnThnnFusedLstmCellBackward
        aclnnTopKTopPSample
    """,
    "310B 910 A2 A3 950": "aclnnInstanceNorm",
    "310P 310B 910 A2 A3": """
        aclnnApplyAdam aclnnBucketize aclnnCrossEntropySumExpAndIndexLogit aclnnDropoutV3Grad
        aclnnForeachACosInplace aclnnForeachAddListInplace aclnnForeachDivListInplace
        aclnnForeachLogInplace aclnnForeachMulListInplace aclnnForeachMulScalarInplace
        aclnnForeachSubListInplace aclnnForeachSubScalarInplace aclnnInplacePartialRotaryMulGrad
        aclnnInplaceQuantScatterV2 aclnnSquare aclnnSwigluGroup
    """,
}

RULED_OUT = {
    name: tuple(families.split())
    for families, names in _OPERATORS_BY_FAMILIES.items()
    for name in names.split()
}
