// Mistakes made through a program's own wrappers, one for each argument.
#include <cstring>
#include <memory>

#include "acl/acl.h"

// Not static, since GNU addr2line cannot name a static C++ function that is inlined.
inline void *device_malloc(size_t size)
{
    void *block = nullptr;
    aclrtMalloc(&block, size, ACL_MEM_MALLOC_HUGE_FIRST);
    return block;
}

struct DeviceDeleter {
    void operator()(void *block) const { aclrtFree(block); }
};
using Buffer = std::unique_ptr<void, DeviceDeleter>;

static void give_back(void *block)
{
    aclrtFree(block);
}

static void engine_create()
{
    void *block = nullptr;
    aclrtMalloc(&block, 8, ACL_MEM_MALLOC_HUGE_FIRST); // @own
}

int main(int, char **argv)
{
    auto is = [&](const char *name) { return !std::strcmp(argv[1], name); };
    aclInit(nullptr);
    aclrtSetDevice(0);
    if (is("leak")) {
        device_malloc(16); // @leak
    } else if (is("own")) {
        engine_create();
    } else if (is("twice")) {
        void *block = device_malloc(8);
        give_back(block);
        give_back(block); // @twice
    } else if (is("early")) {
        Buffer buffer(device_malloc(8));
        aclrtMemsetAsync(buffer.get(), 8, 0, 8, nullptr); // @early
    } else if (is("late")) {
        Buffer buffer(device_malloc(8)); // @late
        aclFinalize();
    }
    return 0;
}
