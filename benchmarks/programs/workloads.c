/* Programs whose time and memory must grow no faster than their work. */
#include "measuring.h"

#include "aclnnop/aclnn_add.h"

enum { LENGTH = 8, BYTES = LENGTH * sizeof(float), WORKSPACE = 512 };

static aclrtStream stream;
static void *x, *y, *sum, *workspace;
static aclScalar *one;

static void note_progress(long done)
{
    if (done == count / 10) {
        early_resident = resident();
    }
}

static aclTensor *describe(void *data)
{
    static const int64_t shape[] = {LENGTH}, strides[] = {1};
    return aclCreateTensor(shape, 1, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, shape, 1, data);
}

static void add(void *result, void *scratch, aclrtStream on)
{
    aclTensor *self = describe(x), *other = describe(y), *out = describe(result);
    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnAddGetWorkspaceSize(self, other, one, out, &size, &executor));
    CHECK(aclnnAdd(scratch, size, executor, on));
    CHECK(aclDestroyTensor(self) || aclDestroyTensor(other) || aclDestroyTensor(out));
}

static void tiny_operators(void)
{
    for (long i = 1; i <= count; ++i) {
        add(sum, workspace, stream);
        if (i % 100 == 0) {
            CHECK(aclrtSynchronizeStream(stream));
        }
    }
}

/* Each cycle makes and destroys a block, a stream, an event and the descriptors. */
static void whole_cycles(void)
{
    for (long i = 0; i < count; ++i) {
        aclrtStream own;
        aclrtEvent done;
        void *result = zeroed(BYTES);
        CHECK(aclrtCreateStream(&own) || aclrtCreateEvent(&done));
        add(result, workspace, own);
        CHECK(aclrtRecordEvent(done, own) || aclrtSynchronizeEvent(done));
        CHECK(aclrtDestroyEvent(done) || aclrtDestroyStream(own) || aclrtFree(result));
        note_progress(i);
    }
}

/* The checker's worst case: two streams that never wait, on ever new bytes of one block. */
static void unsynchronised_launches(void)
{
    const long slots = 1 << 16;
    char *pool = zeroed(slots * 2 * BYTES);
    void *scratch = zeroed(WORKSPACE);
    aclrtStream other;
    CHECK(aclrtCreateStream(&other));
    for (long i = 0; i < count; ++i) {
        add(pool + i % slots * 2 * BYTES, i % 2 ? scratch : workspace, i % 2 ? other : stream);
        note_progress(i);
    }
    CHECK(aclrtDestroyStream(other) || aclrtSynchronizeStream(stream));
    CHECK(aclrtFree(pool) || aclrtFree(scratch));
}

static void live_blocks(void)
{
    void **blocks = malloc(count * sizeof *blocks);
    for (long i = 0; i < count; ++i) {
        blocks[i] = zeroed(256);
    }
    for (long i = 0; i < count; ++i) {
        CHECK(aclrtMemset((char *)blocks[i] + 64, 8, 1, 8) || aclrtFree(blocks[i]));
    }
    free(blocks);
}

static void queued_tasks(void)
{
    aclrtNotify gate;
    CHECK(aclrtCreateNotify(&gate, 0) || aclrtWaitAndResetNotify(gate, stream, 0));
    for (long i = 0; i < count; ++i) {
        add(sum, workspace, stream);
    }
    CHECK(aclrtRecordNotify(gate, NULL) || aclrtSynchronizeStream(stream));
    CHECK(aclrtDestroyNotify(gate));
}

/* COUNT streams each read one shared block, twice. */
static void many_readers(void)
{
    aclrtStream *streams = malloc(count * sizeof *streams);
    char *targets = zeroed(count * BYTES);
    for (long i = 0; i < count; ++i) {
        CHECK(aclrtCreateStream(&streams[i]));
    }
    for (int round = 0; round < 2; ++round) {
        for (long i = 0; i < count; ++i) {
            CHECK(aclrtMemcpyAsync(targets + i * BYTES, BYTES, x, BYTES, ACL_MEMCPY_DEFAULT,
                                   streams[i]));
        }
        CHECK(aclrtSynchronizeDevice());
    }
}

/* Two streams write alternate columns of a matrix with COUNT of them. */
static void alternate_columns(void)
{
    int64_t rows = LENGTH, columns = count, size = LENGTH * count;
    void *matrix = zeroed(count * BYTES), *scratch = zeroed(WORKSPACE);
    aclTensor *column = describe(x);
    aclrtStream other;
    CHECK(aclrtCreateStream(&other));
    for (long i = 0; i < count; ++i) {
        aclTensor *out =
            aclCreateTensor(&rows, 1, ACL_FLOAT, &columns, i, ACL_FORMAT_ND, &size, 1, matrix);
        uint64_t needed;
        aclOpExecutor *executor;
        CHECK(aclnnAddGetWorkspaceSize(column, column, one, out, &needed, &executor));
        CHECK(aclnnAdd(i % 2 ? scratch : workspace, needed, executor, i % 2 ? other : stream));
        CHECK(aclDestroyTensor(out));
    }
}

/* COUNT is in GiB. */
static void sparse_block(void)
{
    void *block;
    early_resident = resident();
    CHECK(aclrtMalloc(&block, (size_t)count << 30, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemset((char *)block + ((size_t)count << 29), MIB, 1, MIB));
}

int main(int argc, char **argv)
{
    static const struct workload workloads[] = {
        {"tiny", tiny_operators},  {"cycles", whole_cycles},
        {"blocks", live_blocks},   {"unsynchronised", unsynchronised_launches},
        {"queued", queued_tasks},  {"sparse", sparse_block},
        {"readers", many_readers}, {"columns", alternate_columns},
        {NULL, NULL}};
    float alpha = 1;
    CHECK(argc != 3);
    count = atol(argv[2]);
    CHECK(aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream));
    x = zeroed(BYTES), y = zeroed(BYTES), sum = zeroed(BYTES), workspace = zeroed(WORKSPACE);
    one = aclCreateScalar(&alpha, ACL_FLOAT);
    add(sum, workspace, stream);
    CHECK(aclrtSynchronizeStream(stream));
    return measure(workloads, argv[1]);
}
