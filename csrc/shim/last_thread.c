/* A process whose main thread has called pthread_exit ends with its last thread. Ours and
 * OpenBLAS's never end, so a watcher exits once only they are left. */
#include "shim.h"

#ifdef __linux__
#include <dirent.h>
#include <unistd.h>

static const double POLL_SECONDS = 0.1;

static pthread_key_t caller_key;
static atomic_int is_watching, will_hear_of_main;

/* The link goes with the main thread. Unlike a file, it takes no descriptor from the program. */
static int has_main_ended(void)
{
    char target[1];
    return readlink("/proc/self/exe", target, sizeof target) < 0;
}

static int is_idle(int thread)
{
    struct sleep sleep;
    enum role role = role_of(thread);
    if (thread == getpid() || role == WATCHER) {
        return 1;
    }
    return read_sleep(thread, &sleep) && sleep.word && !sleep.is_timed &&
           (role != PROGRAM_THREAD || is_in_blas(sleep.word));
}

static int are_all_idle(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int are_idle = tasks != NULL;
    for (struct dirent *task; are_idle && (task = readdir(tasks));) {
        are_idle = task->d_name[0] == '.' || is_idle(atoi(task->d_name));
    }
    if (tasks) {
        closedir(tasks);
    }
    return are_idle;
}

/* A list of threads is no snapshot, so it must say the same twice. */
static void watch(void)
{
    for (int times = 0; times < 2; times = has_main_ended() && are_all_idle() ? times + 1 : 0) {
        sleep_seconds(POLL_SECONDS);
    }
    exit(0);
}

static void on_caller_end(void *Py_UNUSED(unused))
{
    if (native_thread_id() == getpid()) {
        will_hear_of_main = 0;
    }
    if (!will_hear_of_main && !process.forked && !atomic_exchange(&is_watching, 1)) {
        start_watcher(watch);
    }
}

__attribute__((constructor)) static void prepare(void)
{
    pthread_key_create(&caller_key, on_caller_end);
}

void note_calling_thread(void)
{
    will_hear_of_main |= native_thread_id() == getpid();
    pthread_setspecific(caller_key, &caller_key);
}

void forget_ended_threads(void)
{
    is_watching = will_hear_of_main = 0;
}

#else
void note_calling_thread(void) {}
void forget_ended_threads(void) {}
#endif
