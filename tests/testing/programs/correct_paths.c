/* Correct on every path: each status counts, and everything is released. The argument chooses. */
#include <string.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_abs.h"

enum { BYTES = 32, SLOT = 512, TENSORS = 3 };

static char *pool;
static aclTensor *tensors[TENSORS];
static aclrtStream stream;

static int step(int from)
{
    uint64_t size;
    aclOpExecutor *executor;
    return aclnnAbsGetWorkspaceSize(tensors[from], tensors[from + 1], &size, &executor) ||
           aclnnAbs(pool + TENSORS * SLOT, size, executor, stream);
}

static int fill(void)
{
    static const char zeros[BYTES];
    return aclrtMemcpy(pool, BYTES, zeros, BYTES, ACL_MEMCPY_HOST_TO_DEVICE) != 0;
}

static int chain(void)
{
    int failed = fill() || step(0) || step(1);
    return aclrtSynchronizeStream(stream) || failed;
}

/* Gathers the statuses, and looks at them once. */
static int gathered(void)
{
    int failed = fill();
    failed |= step(0);
    failed |= step(1);
    return aclrtSynchronizeStream(stream) || failed;
}

/* No call of it returns a device fault. */
static int waits_by_destroying(void)
{
    int failed = fill() || step(0) || step(1);
    aclrtDestroyStream(stream);
    stream = NULL;
    return failed;
}

static int captured(void)
{
    aclmdlRI model = NULL;
    if (fill() || aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL)) {
        return 1;
    }
    int failed = step(0);
    failed |= aclmdlRICaptureEnd(stream, &model) != 0;
    failed = failed || aclmdlRIExecuteAsync(model, stream) || step(1);
    failed |= aclrtSynchronizeStream(stream) != 0;
    if (model) {
        aclmdlRIDestroy(model);
    }
    return failed;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    const int64_t count = BYTES / sizeof(float);
    int failed = aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream) ||
                 aclrtMalloc((void **)&pool, 1 << 16, ACL_MEM_MALLOC_HUGE_FIRST);
    for (int i = 0; i < TENSORS && !failed; ++i) {
        tensors[i] = aclCreateTensor(&count, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &count, 1,
                                     pool + i * SLOT);
        failed = !tensors[i];
    }
    failed = failed || (!strcmp(name, "chain")      ? chain()
                        : !strcmp(name, "gathered") ? gathered()
                        : !strcmp(name, "captured") ? captured()
                                                    : waits_by_destroying());
    for (int i = 0; i < TENSORS; ++i) {
        aclDestroyTensor(tensors[i]);
    }
    aclrtDestroyStream(stream);
    aclrtFree(pool);
    aclrtResetDevice(0);
    aclFinalize();
    return failed;
}
