// Lesson 6: a mistake in a descriptor shows at once, and one in the data at the next wait.
#include "aclnnop/aclnn_index_select.h"
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2, 3}, picked{0, 0};
    uint64_t size;
    aclOpExecutor *executor;

    aclnnStatus status = aclnnMulGetWorkspaceSize(x.get(), x.get(), picked.get(), &size, &executor);
    std::printf("a wrong shape: phase 1 returns %d\n", status);

    Tensor<int64_t> indices(ACL_INT64, {2}, {0, 7});
    status =
        aclnnIndexSelectGetWorkspaceSize(x.get(), 0, indices.get(), picked.get(), &size, &executor);
    std::printf("a wrong index: phase 1 returns %d\n", status);
    Buffer workspace(size);
    status = aclnnIndexSelect(workspace.address, size, executor, device.stream);
    std::printf("a wrong index: phase 2 returns %d\n", status);
    std::printf("a wrong index: the wait returns %d\n", aclrtSynchronizeStream(device.stream));
}
