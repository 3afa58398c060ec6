// A library for Python, called with the interpreter lock held (PyDLL) or released (CDLL).
// In each `wait_*`, the caller waits for a thread that first has to make an AscendCL call.
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "acl/acl.h"

static int query()
{
    uint32_t count = 0;
    return aclrtGetDeviceCount(&count) ? -1 : count;
}

template <class Lock, class Hold> static int wait_for_lock(Hold hold)
{
    static Lock lock;
    std::atomic<int> count{0};
    std::atomic<bool> is_held{false};
    std::thread([&] {
        std::lock_guard<Lock> held(lock);
        is_held = true;
        count = query();
    }).detach();
    while (!is_held) {
        usleep(100);
    }
    hold(lock);
    return count;
}

extern "C" {
int wait_mutex()
{
    return wait_for_lock<std::mutex>([](auto &lock) { std::lock_guard held(lock); });
}

int wait_rwlock()
{
    return wait_for_lock<std::shared_mutex>([](auto &lock) { std::shared_lock held(lock); });
}

int wait_future() { return std::async(std::launch::async, query).get(); }

int wait_join()
{
    int count = 0;
    std::thread([&] { count = query(); }).join();
    return count;
}

int wait_timed_condition()
{
    std::mutex lock;
    std::condition_variable changed;
    int count = 0;
    std::unique_lock held(lock);
    std::thread worker([&] {
        int answer = query();
        std::lock_guard held(lock);
        count = answer;
        changed.notify_one();
    });
    while (!count) {
        changed.wait_for(held, std::chrono::milliseconds(30));
    }
    held.unlock();
    worker.join();
    return count;
}

int wait_once()
{
    std::once_flag once;
    std::atomic<int> count{0};
    std::thread worker([&] { std::call_once(once, [&] { count = -2, count = query(); }); });
    while (!count) {
        usleep(100);
    }
    std::call_once(once, [] {});
    worker.join();
    return count;
}

// As torch_npu waits for its task queue.
int wait_eventfd()
{
    int file = eventfd(0, 0);
    eventfd_t count = 0;
    std::thread([=] { eventfd_write(file, query()); }).detach();
    eventfd_read(file, &count);
    return count;
}

int wait_callback()
{
    std::promise<int> done;
    auto finish = [](void *done) { static_cast<std::promise<int> *>(done)->set_value(query()); };
    auto count = done.get_future();
    int result = aclrtLaunchHostFunc(nullptr, finish, &done) ? -1 : count.get();
    return aclrtSynchronizeStream(nullptr) ? -1 : result;
}

// No loan can end a wait in a system call other than futex. It ends when `source` is written to.
int wait_pipe(int source)
{
    char byte;
    std::thread worker(query);
    int length = read(source, &byte, 1);
    worker.join();
    return length;
}

// As a tensor that is freed while an exception unwinds its frame.
void query_while_raising(void (*set_exception)(void *), void *exception, int *count)
{
    set_exception(exception);
    *count = query();
}

static std::mutex pool;

int allocate_under_mutex()
{
    std::lock_guard held(pool);
    void *block;
    return aclrtMalloc(&block, 1 << 20, ACL_MEM_MALLOC_HUGE_FIRST) ||
           aclrtMemset(block, 1 << 20, 0, 1 << 20) || aclrtFree(block);
}

void read_statistics() { std::lock_guard held(pool); }

static struct Farewell {
    bool is_wanted = false;
    ~Farewell()
    {
        if (is_wanted) {
            query();
        }
    }
} static_farewell;
static thread_local Farewell thread_farewell;

void query_in_destructors() { static_farewell.is_wanted = thread_farewell.is_wanted = true; }
}
