// What the lessons share, on top of the samples' Device, Buffer, Tensor and CHECK.
#pragma once

#include <memory>

#include "../common.h"
#include "aclnnop/aclnn_mul.h"

// A dense FLOAT tensor of one dimension.
struct Floats : Tensor<float> {
    Floats(std::initializer_list<float> values)
        : Tensor<float>(ACL_FLOAT, {static_cast<int64_t>(values.size())}, values)
    {
    }
};

inline void print(const char *name, const Tensor<float> &tensor)
{
    const std::vector<float> values = tensor.download();
    std::printf("%s =", name);
    for (float value : values) {
        std::printf(" %g", value);
    }
    std::printf("\n");
}

// Both phases of out = a * b, as lessons 1 and 2 spell them out. It does not wait, so keep the
// object, which owns the workspace, until the stream has been synchronised.
class Multiplication {
public:
    Multiplication(aclTensor *a, aclTensor *b, aclTensor *out, aclrtStream stream)
    {
        uint64_t size;
        aclOpExecutor *executor;
        CHECK(aclnnMulGetWorkspaceSize(a, b, out, &size, &executor));
        workspace_.reset(new Buffer(size));
        CHECK(aclnnMul(workspace_->address, size, executor, stream));
    }

private:
    std::unique_ptr<Buffer> workspace_;
};
