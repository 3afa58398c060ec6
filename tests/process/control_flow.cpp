// Usage: control_flow NAME. Threads, forks and jumps that meet a call in progress.
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "../../samples/common.h"
#include "aclnnop/aclnn_matmul.h"

static int status_of(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void until_asleep(long thread)
{
    for (long call = -1; call != SYS_futex; usleep(1000)) {
        std::ifstream("/proc/self/task/" + std::to_string(thread) + "/syscall") >> call;
    }
}

// Each element of the square of a matrix of ones is its size.
static void square(aclrtStream stream)
{
    const int64_t size = 384;
    const std::vector<float> ones(size * size, 1);
    Tensor<float> matrix(ACL_FLOAT, {size, size}, ones), out(ACL_FLOAT, {size, size}, ones);
    for (int i = 0; i < 8; ++i) {
        uint64_t bytes;
        aclOpExecutor *executor;
        aclTensor *in = matrix.get();
        CHECK(aclnnMatmulGetWorkspaceSize(in, in, out.get(), 0, &bytes, &executor));
        Buffer workspace(bytes);
        CHECK(aclnnMatmul(workspace.address, bytes, executor, stream));
        CHECK(aclrtSynchronizeStream(stream));
    }
    CHECK(out.download() != std::vector<float>(size * size, size));
}

static std::atomic<bool> must_stop;

static std::thread keep_multiplying()
{
    static std::atomic<int> rounds;
    std::thread worker([] {
        CHECK(aclrtSetDevice(0));
        for (; !must_stop; ++rounds) {
            square(nullptr);
        }
        CHECK(aclrtResetDevice(0));
    });
    while (!rounds) {
        usleep(1000);
    }
    return worker;
}

static void exit_during_products()
{
    new Device;
    keep_multiplying().detach();
    usleep(5000);
}

static void destructor_joins_products()
{
    static struct Joiner {
        Device *device;
        std::thread worker;
        ~Joiner()
        {
            must_stop = true;
            worker.join();
            delete device;
            std::puts("joined");
        }
    } joiner;
    joiner.device = new Device;
    joiner.worker = keep_multiplying();
}

static void fork_during_products()
{
    Device device;
    std::thread worker = keep_multiplying();
    int sum = 0;
    for (int i = 0; i < 20; ++i) {
        pid_t child = fork();
        if (!child) {
            _exit(1);
        }
        sum += status_of(child);
        usleep(2000);
    }
    must_stop = true;
    worker.join();
    std::printf("%d\n", sum);
}

// The program's fork handler, which runs after ours, waits for a thread that has a call to make.
static void fork_handler_waits_for_a_call()
{
    static std::mutex pool;
    static sem_t is_held, is_forking;
    pthread_atfork([] { sem_post(&is_forking), pool.lock(); }, [] { pool.unlock(); }, nullptr);
    Device device;
    std::thread worker([] {
        std::lock_guard<std::mutex> held(pool);
        uint32_t count;
        sem_post(&is_held), sem_wait(&is_forking);
        CHECK(aclrtGetDeviceCount(&count));
    });
    sem_wait(&is_held);
    pid_t child = fork();
    if (!child) {
        _exit(3);
    }
    worker.join();
    std::printf("%d\n", status_of(child));
}

static void in_child(void (*work)())
{
    std::fflush(stdout);
    pid_t child = fork();
    if (!child) {
        work();
        std::exit(0);
    }
    std::printf("%d\n", status_of(child));
}

static void use_device()
{
    Device device;
    square(device.stream);
}

static void fork_after_queries()
{
    uint32_t count;
    aclrtContext context;
    float one = 1;
    CHECK(aclrtGetDeviceCount(&count));
    CHECK(!aclrtGetCurrentContext(&context));
    aclScalar *parents = aclCreateScalar(&one, ACL_FLOAT);
    in_child([] {});
    in_child(use_device);
    in_child([] { in_child(use_device); });
    in_child([] {
        Device device;
        aclrtFree(&device);
    });
    aclDestroyScalar(parents);
    use_device();
}

static void child_releases_what_it_inherits()
{
    static Device device;
    static Buffer block(64);
    in_child([] {});
}

static void report(aclrtCallback callback)
{
    static Device device;
    CHECK(aclrtSubscribeReport(pthread_self(), device.stream));
    CHECK(aclrtLaunchCallback(callback, nullptr, ACL_CALLBACK_NO_BLOCK, device.stream));
    aclrtProcessReport(60000);
}

static void callback_throws()
{
    try {
        report([](void *) { throw 1; });
    } catch (int) {
    }
}

static void callback_ends_its_thread()
{
    std::thread([] { report([](void *) { pthread_exit(nullptr); }); }).join();
}

static sigjmp_buf back;

static void callback_jumps()
{
    if (!sigsetjmp(back, 1)) {
        report([](void *) { siglongjmp(back, 1); });
    }
    aclrtSynchronizeDevice();
}

// The frames that the jump left lie untouched in `room`.
static void callback_jumps_and_calls_from_deeper()
{
    if (!sigsetjmp(back, 1)) {
        report([](void *) { siglongjmp(back, 1); });
    }
    void *volatile room = __builtin_alloca(1 << 16);
    (void)room;
    aclrtSynchronizeDevice();
}

// The stream waits for a notify until `release` is called.
struct Stuck {
    Device device;
    aclrtNotify notify;
    Stuck()
    {
        CHECK(aclrtCreateNotify(&notify, 0));
        CHECK(aclrtWaitAndResetNotify(notify, device.stream, 0));
    }
    ~Stuck() { aclrtDestroyNotify(notify); }
    int wait() { return aclrtSynchronizeStreamWithTimeout(device.stream, 100000); }
    void release()
    {
        CHECK(aclrtSetDevice(0));
        CHECK(aclrtRecordNotify(notify, nullptr));
        CHECK(aclrtResetDevice(0));
    }
};

static void interrupt_main_in_its_wait()
{
    until_asleep(getpid());
    syscall(SYS_tgkill, getpid(), getpid(), SIGUSR1);
}

static __attribute__((noinline)) void call_from_deeper()
{
    volatile char room[1 << 16] = {};
    aclrtSynchronizeDevice();
    room[1] = room[0];
}

static void handler_jumps()
{
    Stuck stuck;
    signal(SIGUSR1, [](int) { siglongjmp(back, 1); });
    std::thread(interrupt_main_in_its_wait).detach();
    if (!sigsetjmp(back, 1)) {
        stuck.wait();
    }
    call_from_deeper();
}

static void handler_calls()
{
    static std::atomic<int> status{-1};
    Stuck stuck;
    signal(SIGUSR1, [](int) {
        uint32_t count;
        status = aclrtGetDeviceCount(&count);
    });
    std::thread helper([&] {
        for (interrupt_main_in_its_wait(); status < 0;) {
            usleep(1000);
        }
        stuck.release();
    });
    CHECK(stuck.wait());
    helper.join();
    std::printf("%d\n", status.load());
}

static void cancel_a_wait()
{
    static std::atomic<long> waiter;
    Stuck stuck;
    static aclrtContext context;
    CHECK(aclrtGetCurrentContext(&context));
    pthread_t thread;
    void *result;
    auto wait = [](void *stuck) -> void * {
        CHECK(aclrtSetCurrentContext(context));
        waiter = syscall(SYS_gettid);
        static_cast<Stuck *>(stuck)->wait();
        return nullptr;
    };
    CHECK(pthread_create(&thread, nullptr, wait, &stuck));
    while (!waiter) {
        usleep(1000);
    }
    until_asleep(waiter);
    CHECK(pthread_cancel(thread) || pthread_join(thread, &result));
    stuck.release();
    std::printf("%d %d\n", result == PTHREAD_CANCELED, stuck.wait());
}

static void key_destructor_calls()
{
    Device device;
    pthread_key_t key;
    pthread_key_create(&key, [](void *stream) {
        std::printf("%d\n", aclrtDestroyStream(stream));
        CHECK(aclrtResetDevice(0));
    });
    std::thread([key] {
        aclrtStream stream;
        CHECK(aclrtSetDevice(0) || aclrtCreateStream(&stream));
        pthread_setspecific(key, stream);
    }).join();
}

static void main_ends_first()
{
    use_device();
    std::thread([] { usleep(500000), std::puts("last"); }).detach();
    pthread_exit(nullptr);
}

static void main_ends_and_never_called()
{
    std::thread([] { use_device(), std::puts("last"); }).detach();
    pthread_exit(nullptr);
}

static void handler_wakes_the_helper()
{
    static sem_t posted;
    Stuck stuck;
    signal(SIGALRM, [](int) { sem_post(&posted); });
    std::thread helper([&] {
        for (alarm(1); sem_wait(&posted);) {
        }
        stuck.release();
    });
    std::printf("%d\n", aclrtSynchronizeStream(stuck.device.stream));
    helper.join();
}

static void handler_has_nobody_to_wake()
{
    Stuck stuck;
    Buffer starts_our_thread(64);
    signal(SIGALRM, [](int) {});
    std::thread([&] {
        CHECK(aclrtSetDevice(0));
        aclrtSynchronizeStream(stuck.device.stream);
        CHECK(aclrtResetDevice(0));
    }).join();
}

int main(int, char **argv)
{
#define SCENARIO(name) {#name, name}
    const std::map<std::string, void (*)()> scenarios = {
        SCENARIO(exit_during_products),
        SCENARIO(destructor_joins_products),
        SCENARIO(fork_during_products),
        SCENARIO(fork_handler_waits_for_a_call),
        SCENARIO(fork_after_queries),
        SCENARIO(child_releases_what_it_inherits),
        SCENARIO(callback_throws),
        SCENARIO(callback_ends_its_thread),
        SCENARIO(callback_jumps),
        SCENARIO(callback_jumps_and_calls_from_deeper),
        SCENARIO(handler_jumps),
        SCENARIO(handler_calls),
        SCENARIO(cancel_a_wait),
        SCENARIO(key_destructor_calls),
        SCENARIO(main_ends_first),
        SCENARIO(main_ends_and_never_called),
        SCENARIO(handler_wakes_the_helper),
        SCENARIO(handler_has_nobody_to_wake),
    };
    scenarios.at(argv[1])();
}
