// Fills a tensor with random numbers from [-1, 1), twice with the same seed.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "aclnnop/aclnn_uniform.h"
#include "common.h"

static std::vector<float> draw(const Device &device, int64_t count, uint64_t seed)
{
    Tensor<float> numbers(ACL_FLOAT, {count}, std::vector<float>(count));

    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnInplaceUniformGetWorkspaceSize(numbers.get(), -1.0, 1.0, seed, 0, &size, &executor));
    Buffer workspace(size);
    CHECK(aclnnInplaceUniform(workspace.address, size, executor, device.stream));
    CHECK(aclrtSynchronizeStream(device.stream));
    return numbers.download();
}

int main()
{
    const int64_t count = 100000;
    Device device;
    std::vector<float> numbers = draw(device, count, 42);

    double mean = std::accumulate(numbers.begin(), numbers.end(), 0.0) / count;
    auto bounds = std::minmax_element(numbers.begin(), numbers.end());
    std::printf("%.4f %.4f %.4f ... mean %.4f\n", numbers[0], numbers[1], numbers[2], mean);

    bool fills_interval = *bounds.first >= -1 && *bounds.first < -0.99f &&
                          *bounds.second <= 1 && *bounds.second > 0.99f;
    bool follows_seed = numbers == draw(device, count, 42) && numbers != draw(device, count, 43);
    return verdict(fills_interval && follows_seed && std::fabs(mean) < 0.01);
}
