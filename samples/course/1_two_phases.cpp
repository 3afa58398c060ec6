// Lesson 1: plan, queue, wait.
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2, 3, 4}, y{10, 20, 30, 40}, product{0, 0, 0, 0};

    // Phase 1: check the descriptors and make a plan.
    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnMulGetWorkspaceSize(x.get(), y.get(), product.get(), &size, &executor));

    // Phase 2: queue the plan, with the scratch memory that it asked for.
    Buffer workspace(size);
    CHECK(aclnnMul(workspace.address, size, executor, device.stream));

    // The result exists only after the wait.
    CHECK(aclrtSynchronizeStream(device.stream));
    print("product", product);
}
