// Lesson 5: plan once and launch often; then capture the launches and replay them.
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2, 3}, two{2};

    uint64_t size;
    aclOpExecutor *doubling;
    CHECK(aclnnInplaceMulGetWorkspaceSize(x.get(), two.get(), &size, &doubling));
    CHECK(aclSetAclOpExecutorRepeatable(doubling));
    Buffer workspace(size);
    for (int run = 0; run < 2; ++run) {
        CHECK(aclnnInplaceMul(workspace.address, size, doubling, device.stream));
    }
    CHECK(aclrtSynchronizeStream(device.stream));
    print("after two launches, x", x);

    // During a capture the stream stores its tasks, and runs nothing.
    aclmdlRI model;
    CHECK(aclmdlRICaptureBegin(device.stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    CHECK(aclnnInplaceMul(workspace.address, size, doubling, device.stream));
    CHECK(aclmdlRICaptureEnd(device.stream, &model));
    print("after the capture, x", x);

    for (int run = 0; run < 2; ++run) {
        CHECK(aclmdlRIExecuteAsync(model, device.stream));
    }
    CHECK(aclrtSynchronizeStream(device.stream));
    print("after two replays, x", x);

    CHECK(aclmdlRIDestroy(model));
    CHECK(aclDestroyAclOpExecutor(doubling));
}
