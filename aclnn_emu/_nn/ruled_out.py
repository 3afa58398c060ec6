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
        aclnnAddLayerNorm aclnnAddLayerNormGrad aclnnApplyRotaryPosEmb aclnnApplyRotaryPosEmbV2
        aclnnDeepNorm aclnnDeepNormGrad aclnnGeGlu aclnnGeGluBackward aclnnGeGluV3Backward
        aclnnInplaceAddRmsNorm aclnnRotaryPositionEmbeddingV2 aclnnSwiGluGrad
        aclnnAddRmsNorm aclnnFastLayerNorm aclnnForeachNonFiniteCheckAndUnscale aclnnGeGluV3
        aclnnIsInf aclnnIsNegInf aclnnIsPosInf aclnnRotaryPositionEmbedding aclnnSwiGlu
        aclnnUpsampleNearestExact3d aclnnWeightQuantBatchMatmulV2
    """,
    "310P 310B": """
        aclnnAdaptiveMaxPool2dBackward aclnnAdaptiveMaxPool3dBackward aclnnAngleV2 aclnnBernoulli
        aclnnBernoulliTensor aclnnFusedSgd aclnnInplaceBernoulli aclnnInplaceBernoulliTensor
    """,
    "310P 310B 910": """
        aclnnAddRmsNormCast aclnnApplyTopKTopP aclnnClippedSwiglu aclnnClippedSwigluGrad
        aclnnClippedSwigluV2 aclnnGeluMul aclnnGemmaRmsNorm aclnnInplacePartialRotaryMul
        aclnnInterleaveRope aclnnRopeWithSinCosCache aclnnRopeWithSinCosCacheV2
        aclnnRotaryPositionEmbeddingGrad aclnnSituGlu aclnnSituGluGrad aclnnSquaredRelu
        aclnnTopKTopPSampleV2
        aclRfft1D aclStft aclnnAdaptiveMaxPool3d aclnnAddN aclnnAmpUpdateScale
        aclnnAvgPool3dBackward aclnnCdist aclnnCdistBackward aclnnChunkCat aclnnCrossEntropyLoss
        aclnnFakeQuantPerChannelAffineCachemask aclnnFakeQuantPerTensorAffineCachemask
        aclnnFlashAttentionScore aclnnFlashAttentionScoreGrad aclnnFlashAttentionScoreGradV2
        aclnnFlashAttentionScoreGradV3 aclnnFlashAttentionScoreGradV4 aclnnFlashAttentionScoreV2
        aclnnFlashAttentionScoreV3 aclnnFlashAttentionScoreV4 aclnnFlashAttentionUnpaddingScoreGrad
        aclnnFlashAttentionUnpaddingScoreGradV2 aclnnFlashAttentionUnpaddingScoreGradV3
        aclnnFlashAttentionUnpaddingScoreGradV4 aclnnFlashAttentionUnpaddingScoreGradV5
        aclnnFlashAttentionVarLenScore aclnnFlashAttentionVarLenScoreV2
        aclnnFlashAttentionVarLenScoreV3 aclnnFlashAttentionVarLenScoreV4
        aclnnFlashAttentionVarLenScoreV5
        aclnnForeachAbs aclnnForeachAcos aclnnForeachAddList aclnnForeachAddListV2
        aclnnForeachAddScalar aclnnForeachAddScalarList aclnnForeachAddScalarV2
        aclnnForeachAddcdivList aclnnForeachAddcdivScalar aclnnForeachAddcdivScalarList
        aclnnForeachAddcdivScalarV2 aclnnForeachAddcmulList aclnnForeachAddcmulScalar
        aclnnForeachAddcmulScalarList aclnnForeachAddcmulScalarV2 aclnnForeachAsin aclnnForeachAtan
        aclnnForeachCopy aclnnForeachCos aclnnForeachCosh aclnnForeachDivList aclnnForeachDivScalar
        aclnnForeachDivScalarList aclnnForeachDivScalarV2 aclnnForeachErf aclnnForeachErfc
        aclnnForeachExp aclnnForeachExpm1 aclnnForeachLerpList aclnnForeachLerpScalar
        aclnnForeachLog aclnnForeachLog10 aclnnForeachLog1p aclnnForeachLog2 aclnnForeachMaximumList
        aclnnForeachMaximumScalar aclnnForeachMaximumScalarList aclnnForeachMaximumScalarV2
        aclnnForeachMinimumList aclnnForeachMinimumScalar aclnnForeachMinimumScalarList
        aclnnForeachMinimumScalarV2 aclnnForeachMulList aclnnForeachMulScalar
        aclnnForeachMulScalarList aclnnForeachMulScalarV2 aclnnForeachNeg aclnnForeachNorm
        aclnnForeachPowList aclnnForeachPowScalar aclnnForeachPowScalarAndTensor
        aclnnForeachPowScalarList aclnnForeachPowScalarV2 aclnnForeachReciprocal aclnnForeachSigmoid
        aclnnForeachSign aclnnForeachSin aclnnForeachSinh aclnnForeachSqrt aclnnForeachSubList
        aclnnForeachSubListV2 aclnnForeachSubScalar aclnnForeachSubScalarList
        aclnnForeachSubScalarV2 aclnnForeachTan aclnnForeachTanh aclnnForeachZeroInplace
        aclnnFusedAdamw aclnnHeaviside aclnnIndexFill aclnnInplaceIndexFill aclnnInplaceNanToNum
        aclnnLinalgCholesky aclnnLogit aclnnLogitGrad aclnnMaxPool2dWithIndices
        aclnnMaxPool2dWithIndicesBackward aclnnMaxPool3dWithArgmax aclnnMaxPool3dWithArgmaxBackward
        aclnnNanToNum aclnnReduceNansum aclnnSimThreadExponential aclnnTransformBiasRescaleQkv
        aclnnUpsampleBicubic2dAA aclnnUpsampleBicubic2dAAGrad aclnnUpsampleBilinear2dAA
        aclnnUpsampleBilinear2dAABackward aclnnUpsampleNearestExact1dBackward
        aclnnUpsampleNearestExact2dBackward aclnnUpsampleNearestExact3dBackward
    """,
    "310P 310B 910 950": """
        aclnnFatreluMul aclnnTopKTopPSample
        aclnnGRU aclnnGRUBackward aclnnThnnFusedLstmCell aclnnThnnFusedLstmCellBackward
    """,
    "310B 910 A2 A3 950": "aclnnInstanceNorm",
    "310P 310B 910 A2 A3": """
        aclnnInplacePartialRotaryMulGrad aclnnSwigluGroup
        aclnnBucketize aclnnDropoutV3Grad aclnnForeachACosInplace aclnnForeachAddListInplace
        aclnnForeachDivListInplace aclnnForeachLogInplace aclnnForeachMulListInplace
        aclnnForeachMulScalarInplace aclnnForeachSubListInplace aclnnForeachSubScalarInplace
        aclnnInplaceQuantScatterV2 aclnnSquare
    """,
}

RULED_OUT = {
    name: tuple(families.split())
    for families, names in _OPERATORS_BY_FAMILIES.items()
    for name in names.split()
}
