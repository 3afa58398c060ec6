// Prints "square = 1 4 9".
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2, 3}, square{0, 0, 0};

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnMulGetWorkspaceSize(x.get(), x.get(), square.get(), &size, &executor));
    Buffer workspace(size);
    CHECK(aclnnMul(workspace.address, size, executor, device.stream));
    CHECK(aclrtSynchronizeStream(device.stream));
    print("square", square);
}
