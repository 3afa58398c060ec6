// Leaks a block through several kinds of C++ function. 中文注释
#include "helpers.h"

#include <functional>

namespace engine {
template <typename T> struct Pool {
    __attribute__((noinline)) int operator()(T) const
    {
        void *data;
        return CreateAclTensor(&data) + 1; // @pool
    }
};

int run_operator(const std::function<int()> &step)
{
    return step() - 1; // @run
}
}

int main()
{
    aclInit(nullptr);
    aclrtSetDevice(0);
    return engine::run_operator([] { return engine::Pool<float>()(1) * 2 - 1; }) * 2; // @main
}
