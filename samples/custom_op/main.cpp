// Calls the operator that my_ops.py declares.
#include "../common.h"
#include "aclnn_clipped_row_sum.h"

int main()
{
    Device device;
    Tensor<float> x(ACL_FLOAT, {2, 3}, {1, 2, 30, -40, 0.5f, 0});
    Tensor<float> sums(ACL_FLOAT, {2}, {0, 0});

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnClippedRowSumGetWorkspaceSize(x.get(), 5.0, sums.get(), &size, &executor));
    Buffer workspace(size);
    CHECK(aclnnClippedRowSum(workspace.address, size, executor, device.stream));
    CHECK(aclrtSynchronizeStream(device.stream));

    std::vector<float> result = sums.download();
    std::printf("sums = %g %g\n", result[0], result[1]);
    return verdict(result == std::vector<float>{8, -4.5f});
}
