/* Small operators, each with all its descriptors, whose arguments repeat or never do. */
#include "measuring.h"

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_index_put_impl.h"
#include "aclnnop/aclnn_quant_scatter.h"
#include "aclnnop/aclnn_uniform.h"

enum { ROWS = 1024, WIDTH = 128, LONGEST = 1 << 11 };

#define SHAPE(...) (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)
#define RUN(name, ...) \
    do { \
        uint64_t size; \
        aclOpExecutor *executor; \
        CHECK(name##GetWorkspaceSize(__VA_ARGS__, &size, &executor)); \
        CHECK(name(workspace, size, executor, stream)); \
    } while (0)

static aclrtStream stream;
static void *x, *y, *out, *scales, *workspace;
static int64_t *positions; /* on the device: 0 to ROWS - 1 */
static void (*step)(long number);
static int changes;

static aclTensor *describe(void *data, aclDataType dtype, const int64_t *shape, uint64_t rank)
{
    int64_t strides[3], stride = 1;
    for (int axis = (int)rank - 1; axis >= 0; stride *= shape[axis--]) {
        strides[axis] = stride;
    }
    return aclCreateTensor(shape, rank, dtype, strides, 0, ACL_FORMAT_ND, shape, rank, data);
}

static void add(int64_t length, float factor)
{
    aclTensor *self = describe(x, ACL_FLOAT, SHAPE(length));
    aclTensor *other = describe(y, ACL_FLOAT, SHAPE(length));
    aclTensor *sum = describe(out, ACL_FLOAT, SHAPE(length));
    aclScalar *alpha = aclCreateScalar(&factor, ACL_FLOAT);
    RUN(aclnnAdd, self, other, alpha, sum);
    CHECK(aclDestroyTensor(self) || aclDestroyTensor(other) || aclDestroyTensor(sum));
    CHECK(aclDestroyScalar(alpha));
}

static void with_scalar(long number)
{
    add(8, 2.0f + changes * number);
}

/* No length comes twice, so the count is at most LONGEST. */
static void with_length(long number)
{
    add(changes ? 9 + number % LONGEST : LONGEST / 2, 1);
}

static void with_offset(long number)
{
    aclTensor *self = describe(out, ACL_FLOAT, SHAPE(8));
    RUN(aclnnInplaceUniform, self, 0, 1, 7, 4 * changes * number);
    CHECK(aclDestroyTensor(self));
}

static void index_put_row(long number)
{
    aclTensor *cache = describe(out, ACL_FLOAT16, SHAPE(ROWS, WIDTH));
    aclTensor *row = describe(x, ACL_FLOAT16, SHAPE(1, WIDTH));
    const aclTensor *index = describe(positions + number % ROWS, ACL_INT64, SHAPE(1));
    aclTensorList *indices = aclCreateTensorList(&index, 1);
    RUN(aclnnIndexPutImpl, cache, indices, row, false, false);
    CHECK(aclDestroyTensor(cache) || aclDestroyTensor(row) || aclDestroyTensorList(indices));
}

static void quant_scatter_row(long number)
{
    aclTensor *cache = describe(out, ACL_INT8, SHAPE(1, ROWS, WIDTH));
    aclTensor *index = describe(positions + number % ROWS, ACL_INT64, SHAPE(1));
    aclTensor *row = describe(x, ACL_FLOAT16, SHAPE(1, 1, WIDTH));
    aclTensor *scale = describe(scales, ACL_FLOAT, SHAPE(WIDTH));
    RUN(aclnnInplaceQuantScatter, cache, index, row, scale, NULL, -2, -1, 1);
    CHECK(aclDestroyTensor(cache) || aclDestroyTensor(index));
    CHECK(aclDestroyTensor(row) || aclDestroyTensor(scale));
}

static void repeat(void)
{
    for (long number = 1; number <= count; ++number) {
        step(number);
        if (number % 100 == 0) {
            CHECK(aclrtSynchronizeStream(stream));
        }
    }
}

static void *uploaded(const void *data, size_t size)
{
    void *block = zeroed(size);
    CHECK(aclrtMemcpy(block, size, data, size, ACL_MEMCPY_HOST_TO_DEVICE));
    return block;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(long);
    } steps[] = {{"scalar", with_scalar},      {"length", with_length},
                 {"offset", with_offset},      {"index_put", index_put_row},
                 {"quant_scatter", quant_scatter_row}};
    CHECK(argc != 3);
    count = atol(argv[2]);
    changes = strncmp(argv[1], "new_", 4) == 0;
    for (size_t i = 0; i < sizeof steps / sizeof *steps; ++i) {
        step = strcmp(steps[i].name, argv[1] + 4 * changes) ? step : steps[i].step;
    }
    CHECK(!step || aclInit(NULL) || aclrtSetDevice(0) || aclrtCreateStream(&stream));
    int64_t rows[ROWS];
    float ones[WIDTH];
    for (int i = 0; i < ROWS; ++i) {
        rows[i] = i, ones[i % WIDTH] = 1;
    }
    positions = uploaded(rows, sizeof rows), scales = uploaded(ones, sizeof ones);
    x = zeroed(MIB), y = zeroed(MIB), out = zeroed(MIB), workspace = zeroed(32 * MIB);
    step(0);
    return measure((struct workload[]){{argv[1], repeat}, {NULL, NULL}}, argv[1]);
}
