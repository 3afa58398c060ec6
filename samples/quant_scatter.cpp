// One decoding step: quantises a new row for each sequence and writes it into an INT8 cache.
#include "aclnnop/aclnn_quant_scatter.h"
#include "common.h"

int main()
{
    const int64_t batch = 2, length = 4, width = 32;
    const float scale = 0.25f;
    const int32_t zero_point = 3;
    const std::vector<int32_t> rows = {1, 3};

    std::vector<aclFloat16> fresh;
    std::vector<int8_t> expected(batch * length * width, 0);
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
        for (int64_t column = 0; column < width; ++column) {
            int steps = static_cast<int>(sequence == 0 ? column : -column);
            fresh.push_back(aclFloatToFloat16(steps * scale));
            expected[(sequence * length + rows[sequence]) * width + column] =
                static_cast<int8_t>(steps + zero_point);
        }
    }

    Device device;
    Tensor<int8_t> cache(ACL_INT8, {batch, length, width}, std::vector<int8_t>(expected.size()));
    Tensor<int32_t> indices(ACL_INT32, {batch}, rows);
    Tensor<aclFloat16> updates(ACL_FLOAT16, {batch, 1, width}, fresh);
    Tensor<float> scales(ACL_FLOAT, {1, 1, width}, std::vector<float>(width, scale));
    Tensor<int32_t> zeros(ACL_INT32, {1, 1, width}, std::vector<int32_t>(width, zero_point));

    const int64_t axis = -2, quant_axis = -1, overwrite = 1;
    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnInplaceQuantScatterGetWorkspaceSize(cache.get(), indices.get(), updates.get(),
                                                   scales.get(), zeros.get(), axis, quant_axis,
                                                   overwrite, &size, &executor));
    Buffer workspace(size);
    CHECK(aclnnInplaceQuantScatter(workspace.address, size, executor, device.stream));
    CHECK(aclrtSynchronizeStream(device.stream));

    std::vector<int8_t> result = cache.download();
    for (int64_t sequence = 0; sequence < batch; ++sequence) {
        const int8_t *row = &result[(sequence * length + rows[sequence]) * width];
        std::printf("cache[%d][%d] = %d %d %d %d ...\n", static_cast<int>(sequence),
                    rows[sequence], row[0], row[1], row[2], row[3]);
    }
    return verdict(result == expected);
}
