// Lesson 2: two operators share one workspace.
#include <algorithm>

#include "aclnnop/aclnn_cumsum.h"
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2, 3, 4}, squares{0, 0, 0, 0}, sums{0, 0, 0, 0};

    // Phase 1 reads no data, so the sum can be planned before the squares exist.
    uint64_t mul_size, sum_size;
    aclOpExecutor *mul, *sum;
    CHECK(aclnnMulGetWorkspaceSize(x.get(), x.get(), squares.get(), &mul_size, &mul));
    CHECK(aclnnCumsumGetWorkspaceSize(squares.get(), 0, ACL_FLOAT, sums.get(), &sum_size, &sum));

    // One stream runs one task at a time, so the larger need serves both.
    Buffer workspace(std::max(mul_size, sum_size));
    std::printf("workspace: %s\n", workspace.address ? "allocated" : "none needed");
    CHECK(aclnnMul(workspace.address, mul_size, mul, device.stream));
    CHECK(aclnnCumsum(workspace.address, sum_size, sum, device.stream));

    CHECK(aclrtSynchronizeStream(device.stream));
    print("sums", sums);
}
