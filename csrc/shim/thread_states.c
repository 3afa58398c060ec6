/* What Linux tells of a thread of this process. */
#include "shim.h"

#ifdef __linux__
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

int native_thread_id(void)
{
    return syscall(SYS_gettid);
}

static int read_file(int thread, const char *name, char *text, size_t size)
{
    snprintf(text, size, "/proc/self/task/%d/%s", thread, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0) {
        close(file);
    }
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static int is_eventfd(int file)
{
    char path[64], target[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return readlink(path, target, sizeof target - 1) > 0 && !strcmp(target, "anon_inode:[eventfd]");
}

int read_sleep(int thread, struct sleep *sleep)
{
    char text[256];
    long number;
    unsigned long address, operation, value, timeout, stack, code;
    if (!read_file(thread, "syscall", text, sizeof text) ||
        sscanf(text, "%ld %lx %lx %lx %lx %*x %*x %lx %lx", &number, &address, &operation, &value,
               &timeout, &stack, &code) != 7) {
        return 0;
    }
    int command = operation & FUTEX_CMD_MASK;
    int is_wait = number == SYS_futex && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET);
    *sleep = (struct sleep){.word = is_wait ? address : 0, .value = value,
                            .eventfd = number == SYS_read && is_eventfd(address) ? (int)address : -1,
                            .stack = stack, .code = code, .is_timed = is_wait && timeout,
                            .is_lock = is_wait && command == FUTEX_WAIT && (uint32_t)value == 2};
    return 1;
}

int blocks_signal(int thread, int number)
{
    char text[8192];
    const char *line = read_file(thread, "status", text, sizeof text) ? strstr(text, "SigBlk:") : 0;
    return !line || (strtoull(line + strlen("SigBlk:"), NULL, 16) >> (number - 1) & 1);
}

#else
int native_thread_id(void)
{
    return PyThread_get_thread_native_id();
}
#endif
