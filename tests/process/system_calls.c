/* Moves four bytes to or from a buffer, by each of the C library's ways. Its own fault handler
 * stands in for the checker: it notes the address and lifts the protection. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

void *touched;

static void lift(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    touched = info->si_addr;
    mprotect((void *)((uintptr_t)touched & -(uintptr_t)getpagesize()), 1, PROT_READ | PROT_WRITE);
}

long move(const char *way, char *buffer)
{
    static ssize_t (*volatile stored)(int, const void *, size_t) = write;
    struct sigaction ours = {.sa_sigaction = lift, .sa_flags = SA_SIGINFO}, previous;
    FILE *stream = tmpfile();
    int file = fileno(stream), ends[2];
    setvbuf(stream, NULL, _IONBF, 0);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || write(ends[1], "abcd", 4) != 4 ||
        pwrite(file, "abcd", 4, 0) != 4) {
        return -2;
    }
    struct iovec parts[] = {{buffer, 1}, {buffer + 1, 3}};
    struct mmsghdr many = {.msg_hdr = {.msg_iov = parts, .msg_iovlen = 2}};
    long moved = -3;
    touched = NULL;
    sigaction(SIGSEGV, &ours, &previous);
#define WAY(name, expression) moved = strcmp(way, #name) ? moved : (long)(expression);
    WAY(read, read(file, buffer, 4))
    WAY(write, write(file, buffer, 4))
    WAY(stored, stored(file, buffer, 4))
    WAY(pread, pread(file, buffer, 4, 0))
    WAY(pwrite64, pwrite64(file, buffer, 4, 0))
    WAY(readv, readv(file, parts, 2))
    WAY(pwritev2, pwritev2(file, parts, 2, 0, 0))
    WAY(recv, recv(ends[0], buffer, 4, 0))
    WAY(sendto, sendto(ends[0], buffer, 4, 0, NULL, 0))
    WAY(recvmsg, recvmsg(ends[0], &many.msg_hdr, 0))
    WAY(sendmmsg, sendmmsg(ends[0], &many, 1, 0) * many.msg_len)
    WAY(fread, 2 * fread(buffer, 2, 2, stream))
    WAY(fwrite_unlocked, (fwrite_unlocked)(buffer, 1, 4, stream))
    WAY(getrandom, getrandom(buffer, 4, 0))
    WAY(syscall, syscall(SYS_pread64, file, buffer, 4, 0))
    sigaction(SIGSEGV, &previous, NULL);
    fclose(stream), close(ends[0]), close(ends[1]);
    return moved;
}
