// Affine: out = x * factor + bias, with a template key, a scalar, and an optional input.
#include "../op_kernel/affine_key.h"
#include "log/log.h"
#include "register/op_def_registry.h"
#include "register/op_impl_registry.h"
#include "util/math_util.h"

struct CompileInfo {
    uint32_t cores;
};

static ge::graphStatus Parse(gert::TilingParseContext *context)
{
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->GetCompiledInfo<CompileInfo>()->cores = platform.GetCoreNumAiv();
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext *context)
{
    std::string mode = context->GetAttrs()->GetStr(0);
    OP_CHECK_IF(mode == "refuse", OP_LOGE(context, "mode is %s", mode.c_str()),
                return ge::GRAPH_FAILED);
    if (mode == "crash") {
        return context->GetInputShape(7)->GetStorageShape().GetDim(0); // @crash
    }
    *context->GetTilingData<AffineTiling>() = {
        context->GetInputShape(0)->GetStorageShape().GetShapeSize()};
    context->SetBlockDim(context->GetCompileInfo<CompileInfo>()->cores);
    ASCENDC_TPL_SEL_PARAM(context, context->GetInputDesc(0)->GetDataType(),
                          context->GetOptionalInputShape(2) != nullptr, mode == "cores" ? 40 : 11);
    return ge::GRAPH_SUCCESS;
}

IMPL_OP_OPTILING(Affine).Tiling(Tile).TilingParse<CompileInfo>(Parse);

namespace ops {
struct Affine : OpDef {
    explicit Affine(const char *name) : OpDef(name)
    {
        Input("x")
            .DataType({ge::DT_FLOAT, ge::DT_INT32})
            .FormatList({ge::FORMAT_ND})
            .AutoContiguous();
        Input("scale_factor").Scalar().To("x");
        Input("bias").ParamType(OPTIONAL).DataType({ge::DT_FLOAT, ge::DT_INT32});
        Attr("mode").AttrType(OPTIONAL).String("plain");
        Output("y").DataType({ge::DT_FLOAT, ge::DT_INT32});
        AICore().AddConfig("ascend910_93").AddConfig("ascend910b");
    }
};
OP_ADD(Affine);
} // namespace ops
