// ShiftEach: adds shifts[i] + sum(extra) + nudge to the list's tensor i, in place. 旧式写法
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {
constexpr int MAX_TENSORS = 4;

BEGIN_TILING_DATA_DEF(Extra)
TILING_DATA_FIELD_DEF(uint8_t, unused);
TILING_DATA_FIELD_DEF(float, total);
END_TILING_DATA_DEF;

BEGIN_TILING_DATA_DEF(ShiftTiling)
TILING_DATA_FIELD_DEF(uint16_t, count);
TILING_DATA_FIELD_DEF_ARR(int64_t, MAX_TENSORS, shifts);
TILING_DATA_FIELD_DEF_STRUCT(Extra, extra);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(ShiftEach, ShiftTiling)

static ge::graphStatus TileShifts(gert::TilingContext *context)
{
    ShiftTiling tiling;
    tiling.set_count(context->GetIrInputInstanceInfo(0)->GetInstanceNum());
    const int64_t *shifts = context->GetRequiredInputTensor(1)->GetData<int64_t>();
    if (shifts) {
        std::copy_n(shifts, tiling.get_count(), tiling.get_shifts());
    }
    auto *extra = context->GetAttrs()->GetListFloat(0);
    float nudge = *context->GetAttrs()->GetFloat(1);
    tiling.extra.set_total(
        std::accumulate(extra->GetData(), extra->GetData() + extra->GetSize(), nudge));
    gert::TilingData *raw = context->GetRawTilingData();
    tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
    raw->SetDataSize(tiling.GetDataSize());
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + 32;
    context->SetTilingKey(shifts ? 1 : 2);
    return context->SetBlockDim(tiling.get_count());
}

static ge::graphStatus TileOneBlock(gert::TilingContext *context)
{
    return context->SetBlockDim(1);
}
} // namespace optiling

namespace ops {
struct ShiftEach : OpDef {
    explicit ShiftEach(const char *name) : OpDef(name)
    {
        Input("xs").ParamType(DYNAMIC).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        Input("shifts").DataType({ge::DT_INT64}).Format({ge::FORMAT_ND}).ValueDepend(OPTIONAL);
        Output("xs").ParamType(DYNAMIC).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        Attr("extra").AttrType(OPTIONAL).ListFloat({0.25, 0.25});
        Attr("nudge").AttrType(OPTIONAL).Float(100).Version(2);
        AICore().SetTiling(optiling::TileShifts).AddConfig("ascend910b");
    }
};
OP_ADD(ShiftEach);

struct NoOutput : OpDef {
    explicit NoOutput(const char *name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        AICore().SetTiling(optiling::TileOneBlock).AddConfig("ascend910b");
    }
};
OP_ADD(NoOutput);

// These have a built-in's name and one of the C library; a kernel for the cube; a broken kernel.
#define ONE_BLOCK(Name) \
    struct Name : OpDef { \
        explicit Name(const char *name) : OpDef(name) \
        { \
            Input("x").DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND}); \
            Output("y").DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND}); \
            AICore().SetTiling(optiling::TileOneBlock).AddConfig("ascend910b"); \
        } \
    }; \
    OP_ADD(Name)
ONE_BLOCK(Sqrt);
ONE_BLOCK(OnCube);
ONE_BLOCK(Broken);
} // namespace ops
