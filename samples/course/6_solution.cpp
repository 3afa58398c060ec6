// Prints "refused with 161002", and leaves nothing behind.
#include "course.h"

// Squares x into new device memory, which the caller then owns.
int square(aclTensor *x, int64_t count, void **result, aclrtStream stream)
{
    CHECK(aclrtMalloc(result, count * sizeof(float), ACL_MEM_MALLOC_HUGE_FIRST));
    aclTensor *out =
        aclCreateTensor(&count, 1, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, &count, 1, *result);
    uint64_t size;
    aclOpExecutor *executor;
    if (int status = aclnnMulGetWorkspaceSize(x, x, out, &size, &executor)) {
        aclDestroyTensor(out);
        aclrtFree(*result);
        return status;
    }
    Buffer workspace(size);
    CHECK(aclnnMul(workspace.address, size, executor, stream));
    CHECK(aclrtSynchronizeStream(stream));
    return aclDestroyTensor(out);
}

int main()
{
    Device device;
    Floats x{1, 2, 3};
    void *result;
    if (int status = square(x.get(), 2, &result, device.stream)) {
        std::printf("refused with %d\n", status);
    } else {
        CHECK(aclrtFree(result));
    }
}
