/* Run with --ops samples/mistakes/kernel.unwritten-output */
/* Tiling shares out the elements that divide evenly, and forgets the rest. */
#include "../op_kernel/halve_tiling.h"
#include "register/op_def_registry.h"

static ge::graphStatus Tile(gert::TilingContext *context)
{
    HalveTiling *tiling = context->GetTilingData<HalveTiling>();
    tiling->total = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    /* snippet */
    const uint32_t blocks = 8, tile = 128;
#ifdef FIXED
    const uint32_t tiles = (tiling->total + blocks * tile - 1) / (blocks * tile);
#else
    const uint32_t tiles = tiling->total / (blocks * tile);
#endif
    tiling->per_block = tiles * tile;
    /* end */
    return context->SetBlockDim(blocks);
}

namespace ops {

class Halve : public OpDef {
public:
    explicit Halve(const char *name) : OpDef(name)
    {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        AICore().SetTiling(Tile).AddConfig("ascend910b");
    }
};

OP_ADD(Halve);

} // namespace ops
