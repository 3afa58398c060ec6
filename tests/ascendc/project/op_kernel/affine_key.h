#pragma once
#include "ascendc/host_api/tiling/template_argument.h"

struct AffineTiling {
    int64_t count;
};

ASCENDC_TPL_ARGS_DECL(Affine,
    ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, C_DT_INT32, ASCENDC_TPL_INPUT(0)),
    ASCENDC_TPL_BOOL_DECL(HAS_BIAS, 0, 1),
    ASCENDC_TPL_UINT_DECL(MODE, ASCENDC_TPL_4_BW, ASCENDC_TPL_UI_MIX, 1, 10, 12, 40), );
