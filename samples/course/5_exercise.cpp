// Should print "x = 1000 2000".
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2}, ten{10};

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnInplaceMulGetWorkspaceSize(x.get(), ten.get(), &size, &executor));
    Buffer workspace(size);
    for (int run = 0; run < 3; ++run) {
        aclnnInplaceMul(workspace.address, size, executor, device.stream);
    }
    CHECK(aclrtSynchronizeStream(device.stream));
    print("x", x);
}
