// table[rows] += values, where one row is named twice.
#include "aclnnop/aclnn_index_put_impl.h"
#include "common.h"

int main()
{
    Device device;
    Tensor<float> table(ACL_FLOAT, {3, 2}, {0, 1, 2, 3, 4, 5});
    Tensor<int64_t> rows(ACL_INT64, {3}, {2, 0, 2});
    Tensor<float> values(ACL_FLOAT, {3, 2}, {10, 20, 30, 40, 50, 60});
    const aclTensor *members[] = {rows.release()};
    aclTensorList *indices = aclCreateTensorList(members, 1);

    const bool accumulate = true, unsafe = false;
    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnIndexPutImplGetWorkspaceSize(table.get(), indices, values.get(), accumulate, unsafe,
                                            &size, &executor));
    Buffer workspace(size);
    CHECK(aclnnIndexPutImpl(workspace.address, size, executor, device.stream));
    CHECK(aclrtSynchronizeStream(device.stream));
    CHECK(aclDestroyTensorList(indices));

    std::vector<float> result = table.download();
    for (int row = 0; row < 3; ++row) {
        std::printf("table[%d] = %g %g\n", row, result[2 * row], result[2 * row + 1]);
    }
    return verdict(result == std::vector<float>{30, 41, 2, 3, 64, 85});
}
