// What the C++ samples share: error checks, device start-up, and tensors that free themselves.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"

#define CHECK(call) check_status((call), #call)

inline void check_status(int status, const char *call)
{
    if (status != ACL_SUCCESS) {
        const char *reason = aclGetRecentErrMsg();
        std::fprintf(stderr, "%s returned %d\n%s\n", call, status, reason ? reason : "");
        std::exit(EXIT_FAILURE);
    }
}

// Declare it first, so that it is destroyed after everything that needs the device.
struct Device {
    aclrtStream stream = nullptr;

    Device()
    {
        CHECK(aclInit(nullptr));
        CHECK(aclrtSetDevice(0));
        CHECK(aclrtCreateStream(&stream));
    }
    Device(const Device &) = delete;
    ~Device()
    {
        aclrtDestroyStream(stream);
        aclrtResetDevice(0);
        aclFinalize();
    }
};

struct Buffer {
    void *address = nullptr;

    explicit Buffer(size_t bytes)
    {
        if (bytes > 0) {
            CHECK(aclrtMalloc(&address, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
        }
    }
    Buffer(const Buffer &) = delete;
    ~Buffer()
    {
        if (address) {
            aclrtFree(address);
        }
    }
};

// A dense tensor on the device, with the values that it starts with.
template <typename T> class Tensor {
public:
    Tensor(aclDataType dtype, const std::vector<int64_t> &shape, const std::vector<T> &values)
        : bytes_(values.size() * sizeof(T)), buffer_(bytes_)
    {
        CHECK(aclrtMemcpy(buffer_.address, bytes_, values.data(), bytes_,
                          ACL_MEMCPY_HOST_TO_DEVICE));
        descriptor_ = aclCreateTensor(shape.data(), shape.size(), dtype, nullptr, 0, ACL_FORMAT_ND,
                                      shape.data(), shape.size(), buffer_.address);
    }
    ~Tensor() { aclDestroyTensor(descriptor_); }

    aclTensor *get() const { return descriptor_; }
    void *data() const { return buffer_.address; }

    // For a tensor list, which destroys its members.
    aclTensor *release()
    {
        aclTensor *descriptor = descriptor_;
        descriptor_ = nullptr;
        return descriptor;
    }

    std::vector<T> download() const
    {
        std::vector<T> values(bytes_ / sizeof(T));
        CHECK(aclrtMemcpy(values.data(), bytes_, buffer_.address, bytes_,
                          ACL_MEMCPY_DEVICE_TO_HOST));
        return values;
    }

private:
    size_t bytes_;
    Buffer buffer_;
    aclTensor *descriptor_;
};

inline int verdict(bool is_right)
{
    std::puts(is_right ? "result is right" : "result is WRONG");
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
