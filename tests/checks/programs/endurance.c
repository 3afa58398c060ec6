/* Launches on two streams, each time on another window of one block, with a pinned copy and an
 * event now and then. After each fifth of argv[1] launches: launches, CPU seconds, peak KiB. */
#include <sys/resource.h>
#include <time.h>

#include "../../../samples/mistakes/sample.h"

enum { WINDOWS = 1 << 20, WORKSPACE = 512 };

int main(int count, char **words)
{
    long launches = count > 1 ? atol(words[1]) : 1000000;
    start();
    aclrtStream streams[2] = {stream, NULL};
    aclrtEvent event;
    void *pinned;
    CHECK(aclrtCreateEvent(&event));
    CHECK(aclrtMallocHost(&pinned, BYTES));
    aclTensor *x = float_zeros(COUNT);
    char *pool = device_zeros(WINDOWS * BYTES), *workspaces = device_bytes(2 * WORKSPACE);
    for (long i = 1; i <= launches; ++i) {
        int64_t shape = COUNT;
        uint64_t size;
        aclOpExecutor *executor;
        char *window = pool + i % WINDOWS * BYTES;
        aclTensor *y =
            aclCreateTensor(&shape, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &shape, 1, window);
        CHECK(aclnnMulGetWorkspaceSize(x, x, y, &size, &executor));
        CHECK(aclnnMul(workspaces + i % 2 * WORKSPACE, size, executor, streams[i % 2]));
        CHECK(aclDestroyTensor(y));
        if (i % 100 == 0) {
            CHECK(aclrtMemcpyAsync(pinned, BYTES, window, BYTES, ACL_MEMCPY_DEFAULT, stream));
            CHECK(aclrtRecordEvent(event, stream));
            CHECK(aclrtStreamWaitEvent(NULL, event));
        }
        if (i % (launches / 5) == 0) {
            struct rusage usage;
            getrusage(RUSAGE_SELF, &usage);
            printf("%ld %.2f %ld\n", i, (double)clock() / CLOCKS_PER_SEC, usage.ru_maxrss);
        }
    }
    CHECK(aclrtSynchronizeDevice());
    CHECK(aclrtFreeHost(pinned));
    CHECK(aclrtDestroyEvent(event));
    finish();
    return 0;
}
