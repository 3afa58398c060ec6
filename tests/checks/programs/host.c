/* Scenarios that need a process of their own. The first argument names one. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../../samples/mistakes/sample.h"

enum { THREADS = 4 };

static volatile float *pinned;
static void *volatile no_block = (void *)64;

static void download(size_t size)
{
    float values[COUNT] = {42};
    void *device = device_zeros(size);
    CHECK(aclrtMemcpy(device, size, values, BYTES, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK(aclrtMallocHost((void **)&pinned, size));
    aclrtMemcpyAsync((void *)pinned, size, device, size, ACL_MEMCPY_DEFAULT, stream); /* @copy */
}

static void release_pinned(void)
{
    CHECK(aclrtSynchronizeStream(stream));
    printf("then %g\n", pinned[0]);
    CHECK(aclrtFreeHost((void *)pinned));
}

static void early_read(void)
{
    download(BYTES);
    printf("first %g\n", pinned[0]); /* @read */
    release_pinned();
}

static pthread_barrier_t barrier;

static void *reader(void *unused)
{
    pthread_barrier_wait(&barrier);
    (void)pinned[0]; /* @thread */
    return unused;
}

static void threads(void)
{
    pthread_t readers[THREADS];
    download(BYTES);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; ++i) {
        pthread_create(&readers[i], NULL, reader, NULL);
    }
    for (int i = 0; i < THREADS; ++i) {
        pthread_join(readers[i], NULL);
    }
    release_pinned();
}

static void *waiter(void *unused)
{
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtSynchronizeStream(stream));
    return unused;
}

static void waited_by_another_thread(void)
{
    pthread_t thread;
    download(BYTES);
    pthread_create(&thread, NULL, waiter, NULL);
    pthread_join(thread, NULL);
    printf("first %g\n", pinned[0]);
    release_pinned();
}

static void print_first(void *unused)
{
    (void)unused;
    printf("first %g\n", pinned[0]);
}

static void read_in_callback(void)
{
    download(BYTES);
    CHECK(aclrtLaunchHostFunc(stream, print_first, NULL));
    release_pinned();
}

static sigjmp_buf escape;

static void own_handler(int number)
{
    siglongjmp(escape, number);
}

static void touch_and_recover(volatile float *address)
{
    if (sigsetjmp(escape, 1) == 0) {
        *address = 1;
    } else {
        puts("handled");
    }
}

static void with_own_handler(void)
{
    signal(SIGSEGV, own_handler);
    early_read();
    touch_and_recover(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    touch_and_recover(no_block);
    CHECK(aclrtMallocHost((void **)&pinned, BYTES));
    mprotect((void *)pinned, BYTES, PROT_NONE);
    touch_and_recover(pinned);
    CHECK(aclrtFreeHost((void *)pinned));
}

static void system_call(void)
{
    int ends[2];
    CHECK(pipe(ends));
    download(BYTES);
    printf("wrote %zd\n", write(ends[1], (void *)pinned, BYTES));
    release_pinned();
}

static void freed_pinned(void)
{
    download(BYTES);
    release_pinned();
    pinned[1] = 0; /* @stale */
}

static void dereference(void)
{
    volatile float *device = device_zeros(BYTES);
    puts("before");
    device[2] = 1; /* @dereference */
}

static void wrong_free(void)
{
    free(device_zeros(BYTES)); /* @free */
}

static void repeat(void)
{
    for (int i = 0; i < 100; ++i) {
        aclrtFree((char *)no_block + i); /* @repeat */
    }
}

static void crash(void)
{
    repeat();
    *(volatile int *)no_block = 0;
}

static void killed(void)
{
    repeat();
    raise(SIGKILL);
}

static void failing(void)
{
    repeat();
    exit(3);
}

static void leak(void)
{
    void *data;
    aclrtMalloc(&data, BYTES, ACL_MEM_MALLOC_HUGE_FIRST);
}

static void over_read(void)
{
    volatile size_t half = BYTES / 2;
    void *host = calloc(1, half);
    aclrtMemcpy(device_bytes(BYTES), BYTES, host, BYTES, ACL_MEMCPY_HOST_TO_DEVICE); /* @over */
    free(host);
}

static void past_pinned(void)
{
    void *pinned = NULL;
    CHECK(aclrtMallocHost(&pinned, 100));
    ((volatile char *)pinned)[99] = 1;
    (void)((volatile char *)pinned)[100]; /* @past */
    CHECK(aclrtFreeHost(pinned));
}

static void wide_scalar(void)
{
    float value = 1;
    aclDestroyScalar(aclCreateScalar(&value, ACL_DOUBLE)); /* @scalar */
}

static void host_leak(void)
{
    for (int i = 0; i < 10; ++i) {
        no_block = malloc(100);
    }
    no_block = NULL;
}

static void correct(void)
{
    aclTensor *x = float_zeros(COUNT), *y = float_zeros(COUNT);
    int64_t *shape;
    uint64_t rank;
    LAUNCH(aclnnMul, stream, x, x, y);
    CHECK(aclGetViewShape(x, &shape, &rank));
    free(shape);
    waited_by_another_thread();
    read_in_callback();
}

int main(int count, char **words)
{
#define SCENARIO(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        SCENARIO(early_read), SCENARIO(threads),     SCENARIO(waited_by_another_thread),
        SCENARIO(crash),      SCENARIO(system_call), SCENARIO(read_in_callback),
        SCENARIO(killed),     SCENARIO(dereference), SCENARIO(with_own_handler),
        SCENARIO(repeat),     SCENARIO(wrong_free),  SCENARIO(freed_pinned),
        SCENARIO(leak),       SCENARIO(over_read),   SCENARIO(wide_scalar),
        SCENARIO(failing),    SCENARIO(host_leak),   SCENARIO(correct),
        SCENARIO(past_pinned),
    };
    for (size_t i = 0; count > 1 && i < sizeof scenarios / sizeof *scenarios; ++i) {
        if (strcmp(words[1], scenarios[i].name) == 0) {
            start();
            scenarios[i].run();
            finish();
            return 0;
        }
    }
    return 2;
}
