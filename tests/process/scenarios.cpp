// Usage: scenarios NAME. Each is a way in which a program owns its process.
#include <fenv.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <map>
#include <string>
#include <thread>

#include "../../samples/common.h"
#include "aclnnop/aclnn_add.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

struct Adder {
    Tensor<float> total, step;
    Buffer workspace{1024};
    aclScalar *one;

    Adder(float first, float increment)
        : total(ACL_FLOAT, {1}, {first}), step(ACL_FLOAT, {1}, {increment})
    {
        float alpha = 1;
        one = aclCreateScalar(&alpha, ACL_FLOAT);
    }
    ~Adder() { aclDestroyScalar(one); }

    void queue(aclrtStream stream)
    {
        uint64_t size;
        aclOpExecutor *executor;
        CHECK(aclnnAddGetWorkspaceSize(total.get(), step.get(), one, total.get(), &size, &executor));
        CHECK(aclnnAdd(workspace.address, size, executor, stream));
    }
    float result(aclrtStream stream, int times = 1)
    {
        while (times-- > 0) {
            queue(stream);
        }
        CHECK(aclrtSynchronizeStream(stream));
        return total.download()[0];
    }
};

static void plain()
{
    Device device;
    std::printf("%g\n", Adder(1, 2).result(device.stream));
}

static void threads()
{
    Device device;
    std::vector<std::thread> workers;
    float results[8];
    for (int number = 0; number < 8; ++number) {
        workers.emplace_back([number, &results] {
            aclrtStream stream;
            CHECK(aclrtSetDevice(0));
            CHECK(aclrtCreateStream(&stream));
            results[number] = Adder(0, number).result(stream, 1250);
            CHECK(aclrtDestroyStream(stream));
            CHECK(aclrtResetDevice(0));
        });
    }
    for (int number = 0; number < 8; ++number) {
        workers[number].join();
        std::printf("%g ", results[number]);
    }
}

static void exit_with_queued_work()
{
    Device *device = new Device;
    aclrtNotify never;
    (new Adder(0, 1))->queue(device->stream);
    CHECK(aclrtCreateNotify(&never, 0));
    CHECK(aclrtWaitAndResetNotify(never, device->stream, 0));
    (new Adder(0, 1))->queue(device->stream);
    std::exit(0);
}

static void exit_while_threads_work()
{
    new Device;
    for (int number = 0; number < 3; ++number) {
        std::thread([] {
            void *block;
            for (aclrtSetDevice(0);; usleep(10)) {
                if (aclrtMalloc(&block, 64, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS) {
                    aclrtFree(block);
                }
            }
        }).detach();
    }
    usleep(20000);
}

// Built before the first call, so destroyed after whatever that call registers.
static struct Farewell {
    Device *device = nullptr;
    ~Farewell()
    {
        if (device) {
            std::printf("%g\n", Adder(2, 3).result(device->stream));
            delete device;
        }
    }
} farewell;

static void static_destructor() { farewell.device = new Device; }

static void finding_and_static_destructor()
{
    static_destructor();
    int on_stack;
    aclrtFree(&on_stack);
}

static void in_child(void (*work)())
{
    Device device;
    std::thread busy([] {
        uint32_t count;
        for (int i = 0; i < 20000; ++i) {
            aclrtGetDeviceCount(&count);
        }
    });
    int status;
    if (fork() == 0) {
        work();
        std::exit(0);
    }
    wait(&status);
    busy.join();
    std::printf("%d %g\n", status, Adder(1, 2).result(device.stream));
}

static void fork_and_exec()
{
    in_child([] { execlp("echo", "echo", "child", nullptr); });
}

static void fork_and_call()
{
    in_child([] { std::printf("refused %d\n", aclrtSetDevice(0) != ACL_SUCCESS); });
}

static void float_modes()
{
    Device device;
    Adder tiny(1e-40f, 1e-40f), rounded(1, 1e-10f), huge(3e38f, 3e38f);
    fesetround(FE_UPWARD);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | 0x8040); // flush subnormal numbers to zero
#endif
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_OVERFLOW);
    float results[] = {tiny.result(device.stream), rounded.result(device.stream),
                       huge.result(device.stream)};
    bool is_kept = fegetround() == FE_UPWARD && !fetestexcept(FE_OVERFLOW);
#ifdef __x86_64__
    is_kept &= (_mm_getcsr() & 0x8040) == 0x8040;
#endif
    fesetenv(FE_DFL_ENV);
    std::printf("%.0e %.9g %g kept %d\n", results[0], results[1], results[2], is_kept);
}

static void process_state()
{
    signal(SIGINT, SIG_DFL); // a background job starts with it ignored
    errno = 42;
    Device device;
    int error_number = errno;
    int on_stack;
    aclrtFree(&on_stack); // a finding starts another process to name the line
    struct sigaction interrupt, broken_pipe;
    sigaction(SIGINT, nullptr, &interrupt);
    sigaction(SIGPIPE, nullptr, &broken_pipe);
    std::printf("%d %d %d %s\n", error_number, interrupt.sa_handler == SIG_DFL,
                broken_pipe.sa_handler == SIG_DFL, std::setlocale(LC_ALL, nullptr));
}

static void own_fault_handler()
{
    signal(SIGSEGV, [](int) { _exit(33); });
    Device device;
    *static_cast<volatile char *>(reinterpret_cast<void *>(16)) = 1;
}

static void device_dereference()
{
    Device device;
    Buffer block(64);
    *static_cast<volatile char *>(block.address) = 1;
}

static void system_call_beside_a_queued_copy()
{
    Device device;
    Buffer block(8192);
    char *pinned;
    int ends[2];
    CHECK(aclrtMallocHost(reinterpret_cast<void **>(&pinned), 8192) || pipe(ends));
    CHECK(aclrtMemset(block.address, 8192, 7, 8192));
    CHECK(aclrtMemcpyAsync(pinned, 6000, block.address, 6000, ACL_MEMCPY_DEVICE_TO_HOST,
                           device.stream));
    long moved = write(ends[1], "ab", 2) + read(ends[0], pinned + 7000, 2);
    CHECK(aclrtSynchronizeStream(device.stream));
    std::printf("%ld %d %.2s\n", moved, pinned[5999], pinned + 7000);
    CHECK(aclrtFreeHost(pinned));
}

int main(int, char **argv)
{
#define SCENARIO(name) {#name, name}
    const std::map<std::string, void (*)()> scenarios = {
        SCENARIO(plain),
        SCENARIO(threads),
        SCENARIO(exit_with_queued_work),
        SCENARIO(exit_while_threads_work),
        SCENARIO(static_destructor),
        SCENARIO(finding_and_static_destructor),
        SCENARIO(fork_and_exec),
        SCENARIO(fork_and_call),
        SCENARIO(float_modes),
        SCENARIO(process_state),
        SCENARIO(own_fault_handler),
        SCENARIO(device_dereference),
        SCENARIO(system_call_beside_a_queued_copy),
    };
    scenarios.at(argv[1])();
}
