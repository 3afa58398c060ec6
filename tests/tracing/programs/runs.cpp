// Runs that a trace must cope with. The first argument names one.
#include <csignal>
#include <deque>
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

static void race_among_eight_streams()
{
    aclrtStream streams[8];
    Floats x{1, 2};
    std::deque<Floats> outputs;
    std::deque<Multiplication> launches;
    for (aclrtStream &stream : streams) {
        CHECK(aclrtCreateStream(&stream));
        outputs.emplace_back(std::initializer_list<float>{0, 0});
        launches.emplace_back(x.get(), x.get(), outputs.back().get(), stream);
    }
    launches.emplace_back(x.get(), x.get(), outputs.front().get(), streams[7]);
    aclrtEvent event;
    CHECK(aclrtCreateEvent(&event));
    CHECK(aclrtRecordEvent(event, streams[0]));
    CHECK(aclrtStreamWaitEvent(streams[1], event));
    for (aclrtStream stream : streams) {
        CHECK(aclrtSynchronizeStream(stream));
        CHECK(aclrtDestroyStream(stream));
    }
    CHECK(aclrtDestroyEvent(event));
}

static void capture_and_free_early(aclrtStream stream)
{
    Floats x{1, 2}, y{0, 0};
    aclmdlRI model;
    CHECK(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_RELAXED));
    Multiplication captured(x.get(), x.get(), y.get(), stream);
    CHECK(aclmdlRICaptureEnd(stream, &model));
    CHECK(aclmdlRIExecuteAsync(model, stream));
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclmdlRIDestroy(model));
    {
        Multiplication whose_workspace_goes_early(x.get(), x.get(), y.get(), stream);
    }
    CHECK(aclrtSynchronizeStream(stream));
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
    } else if (name == "streams") {
        race_among_eight_streams();
        capture_and_free_early(device.stream);
    }
}
