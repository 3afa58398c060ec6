// Runs that a trace must cope with. The first argument names one.
#include <csignal>
#include <string>
#include <thread>

#include "../../../samples/course/course.h"

static void square_on_own_stream()
{
    aclrtStream stream;
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));
    {
        Floats x{1, 2}, y{0, 0};
        Multiplication squaring(x.get(), x.get(), y.get(), stream);
        CHECK(aclrtSynchronizeStream(stream));
    }
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(0));
}

int main(int, char **arguments)
{
    const std::string name = arguments[1];
    Device device;
    if (name == "crash") {
        square_on_own_stream();
        std::raise(SIGKILL);
    } else if (name == "threads") {
        std::thread first(square_on_own_stream), second(square_on_own_stream);
        first.join();
        second.join();
    } else if (name == "long") {
        Floats x{1, 2}, y{0, 0};
        Buffer workspace(512);
        for (int left = std::atoi(arguments[2]); left > 0; --left) {
            uint64_t size;
            aclOpExecutor *executor;
            CHECK(aclnnMulGetWorkspaceSize(x.get(), x.get(), y.get(), &size, &executor));
            CHECK(aclnnMul(workspace.address, size, executor, device.stream));
        }
        y.download();
        CHECK(aclrtSynchronizeStream(device.stream));
    }
}
