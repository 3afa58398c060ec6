/* What the samples share. finish() releases all that these helpers make.
 * They are valid as C and as C++. For a card, compile with -x c++: its aclnn headers need C++. */
#ifndef SAMPLE_H
#define SAMPLE_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_mul.h"

#define CHECK(call) \
    do { \
        if ((call) != 0) { \
            fprintf(stderr, "%s:%d: %s failed\n", __FILE__, __LINE__, #call); \
            exit(1); \
        } \
    } while (0)

/* Both phases of an operator, with a workspace of its own. */
#define LAUNCH(op, stream, ...) \
    do { \
        uint64_t size_ = 0; \
        aclOpExecutor *executor_ = NULL; \
        if (op##GetWorkspaceSize(__VA_ARGS__, &size_, &executor_) == 0) { \
            op(device_bytes(size_), size_, executor_, stream); \
        } \
    } while (0)

enum { COUNT = 8, BYTES = COUNT * sizeof(float), MAX_KEPT = 32 };

static aclrtStream stream;
static void *kept_blocks[MAX_KEPT];
static aclTensor *kept_tensors[MAX_KEPT];
static int block_count, tensor_count;

static inline void start(void)
{
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));
}

static inline void finish(void)
{
    CHECK(aclrtSynchronizeDevice());
    while (tensor_count > 0) {
        CHECK(aclDestroyTensor(kept_tensors[--tensor_count]));
    }
    while (block_count > 0) {
        CHECK(aclrtFree(kept_blocks[--block_count]));
    }
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(0));
    CHECK(aclFinalize());
}

/* Device memory that nothing has written; null for no bytes. */
static inline void *device_bytes(size_t size)
{
    if (size == 0) {
        return NULL;
    }
    CHECK(aclrtMalloc(&kept_blocks[block_count], size, ACL_MEM_MALLOC_HUGE_FIRST));
    return kept_blocks[block_count++];
}

static inline void *device_zeros(size_t size)
{
    void *data = device_bytes(size);
    CHECK(aclrtMemset(data, size, 0, size));
    return data;
}

static inline void *upload(const void *values, size_t size)
{
    void *data = device_bytes(size);
    CHECK(aclrtMemcpy(data, size, values, size, ACL_MEMCPY_HOST_TO_DEVICE));
    return data;
}

static inline aclTensor *dense_tensor(void *data, aclDataType dtype, const int64_t *shape, int rank)
{
    return kept_tensors[tensor_count++] =
               aclCreateTensor(shape, rank, dtype, NULL, 0, ACL_FORMAT_ND, shape, rank, data);
}

/* A dense tensor, as in TENSOR(data, ACL_FLOAT, 2, 4). */
#ifdef __cplusplus
#include <initializer_list>

static inline aclTensor *dense_tensor(void *data, aclDataType dtype,
                                      std::initializer_list<int64_t> shape)
{
    return dense_tensor(data, dtype, shape.begin(), shape.size());
}
#define TENSOR(data, dtype, ...) dense_tensor(data, dtype, {__VA_ARGS__})
#else
#define TENSOR(data, dtype, ...) \
    dense_tensor(data, dtype, (int64_t[]){__VA_ARGS__}, \
                 sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
#endif

static inline aclTensor *float_zeros(int64_t count)
{
    return TENSOR(device_zeros(count * sizeof(float)), ACL_FLOAT, count);
}

/* A list of one INT64 index tensor. Destroying the list destroys the tensor. */
static inline aclTensorList *index_list(const int64_t *indices, int64_t count)
{
    void *data = upload(indices, count * sizeof *indices);
    const aclTensor *tensor =
        aclCreateTensor(&count, 1, ACL_INT64, NULL, 0, ACL_FORMAT_ND, &count, 1, data);
    return aclCreateTensorList(&tensor, 1);
}

#endif
