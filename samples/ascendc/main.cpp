// Calls the operator that op_host and op_kernel define, through its generated interface.
#include "../common.h"
#include "aclnn_scaled_add.h"

int main()
{
    const int64_t count = 5001;
    std::vector<float> x_values, y_values, expected;
    for (int64_t i = 0; i < count; ++i) {
        x_values.push_back(i);
        y_values.push_back(i % 7);
        expected.push_back(i + 0.5f * (i % 7));
    }
    Device device;
    Tensor<float> x(ACL_FLOAT, {count}, x_values), y(ACL_FLOAT, {count}, y_values);
    Tensor<float> z(ACL_FLOAT, {count}, std::vector<float>(count));

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnScaledAddGetWorkspaceSize(x.get(), y.get(), 0.5, z.get(), &size, &executor));
    Buffer workspace(size);
    CHECK(aclnnScaledAdd(workspace.address, size, executor, device.stream));
    CHECK(aclrtSynchronizeStream(device.stream));
    return verdict(z.download() == expected);
}
