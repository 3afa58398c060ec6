// out = x + alpha * y: the operator's definition, and its tiling.
#include "../op_kernel/scaled_add_tiling.h"
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"

static ge::graphStatus Tile(gert::TilingContext *context)
{
    const gert::Shape &shape = context->GetInputShape(0)->GetStorageShape();
    // Nothing else compares the shapes.
    if (context->GetInputShape(1)->GetStorageShape() != shape ||
        context->GetOutputShape(0)->GetStorageShape() != shape) {
        return ge::GRAPH_FAILED;
    }
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    uint64_t ub_bytes;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ub_bytes);
    const uint32_t per_32_bytes =
        32 / ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    const uint32_t total = shape.GetShapeSize(), cores = platform.GetCoreNumAiv();
    const uint32_t share = (total + cores - 1) / cores;

    ScaledAddTiling *tiling = context->GetTilingData<ScaledAddTiling>();
    tiling->total = total;
    tiling->per_block = (share + per_32_bytes - 1) / per_32_bytes * per_32_bytes;
    tiling->per_tile = ub_bytes / 6 / 32 * per_32_bytes; // three queues of two buffers
    tiling->alpha = *context->GetAttrs()->GetFloat(0);
    return context->SetBlockDim((total + tiling->per_block - 1) / tiling->per_block);
}

namespace ops {

class ScaledAdd : public OpDef {
public:
    explicit ScaledAdd(const char *name) : OpDef(name)
    {
        const std::vector<ge::DataType> types = {ge::DT_FLOAT, ge::DT_FLOAT16};
        const std::vector<ge::Format> formats = {ge::FORMAT_ND, ge::FORMAT_ND};
        Input("x").ParamType(REQUIRED).DataType(types).Format(formats).AutoContiguous();
        Input("y").ParamType(REQUIRED).DataType(types).Format(formats).AutoContiguous();
        Attr("alpha").AttrType(OPTIONAL).Float(1);
        Output("z").ParamType(REQUIRED).DataType(types).Format(formats);
        AICore()
            .SetTiling(Tile)
            .AddConfig("ascend910b")
            .AddConfig("ascend910_93")
            .AddConfig("ascend950");
    }
};

OP_ADD(ScaledAdd);

} // namespace ops
