#include "kv_cache.h"

#include <stdlib.h>

#include "aclnnop/aclnn_quant_scatter.h"
#include "workspace_pool.h"

enum { TOKEN_AXIS = 1, CHANNEL_AXIS = -1, UPDATE = 1 };

struct KvCache {
    int64_t batch, capacity, channels, length;
    void *codes, *scales;
    void *positions; /* INT32 [capacity, batch]; row n holds n, so no append needs a copy */
    aclrtStream stream;
    WorkspacePool pool;
};

static size_t size_of_codes(const KvCache *cache)
{
    return (size_t)(cache->batch * cache->capacity * cache->channels);
}

static aclError upload(void **device, const void *host, size_t size)
{
    aclError status = aclrtMalloc(device, size, ACL_MEM_MALLOC_HUGE_FIRST);
    return status ? status : aclrtMemcpy(*device, size, host, size, ACL_MEMCPY_HOST_TO_DEVICE);
}

static aclError upload_positions(KvCache *cache)
{
    int64_t count = cache->capacity * cache->batch;
    int32_t *positions = malloc(count * sizeof *positions);
    if (!positions) {
        return ACL_ERROR_BAD_ALLOC;
    }
    for (int64_t i = 0; i < count; ++i) {
        positions[i] = (int32_t)(i / cache->batch);
    }
    aclError status = upload(&cache->positions, positions, count * sizeof *positions);
    free(positions);
    return status;
}

static aclError set_up(KvCache *cache, const float *scales)
{
    size_t size = size_of_codes(cache);
    aclError status = aclrtGetDevice(&cache->pool.device);
    status = status ? status : aclrtCreateStream(&cache->stream);
    status = status ? status : aclrtMalloc(&cache->codes, size, ACL_MEM_MALLOC_HUGE_FIRST);
    status = status ? status : aclrtMemset(cache->codes, size, 0, size);
    status = status ? status : upload(&cache->scales, scales, cache->channels * sizeof *scales);
    return status ? status : upload_positions(cache);
}

aclError kv_cache_create(int64_t batch, int64_t capacity, int64_t channels, const float *scales,
                         KvCache **result)
{
    *result = NULL;
    if (batch < 1 || capacity < 1 || channels < 1 || channels % 32) {
        return ACL_ERROR_INVALID_PARAM;
    }
    KvCache *cache = malloc(sizeof *cache);
    if (!cache) {
        return ACL_ERROR_BAD_ALLOC;
    }
    *cache = (KvCache){.batch = batch, .capacity = capacity, .channels = channels};
    aclError status = set_up(cache, scales);
    if (status == ACL_SUCCESS) {
        *result = cache;
    } else {
        kv_cache_destroy(cache);
    }
    return status;
}

static aclTensor *describe(void *data, aclDataType type, const int64_t *shape, uint64_t rank)
{
    return aclCreateTensor(shape, rank, type, NULL, 0, ACL_FORMAT_ND, shape, rank, data);
}

static aclError scatter(KvCache *cache, aclTensor *const *operands)
{
    uint64_t size = 0;
    aclOpExecutor *executor = NULL;
    aclError status = aclnnInplaceQuantScatterGetWorkspaceSize(
        operands[0], operands[1], operands[2], operands[3], NULL, TOKEN_AXIS, CHANNEL_AXIS, UPDATE,
        &size, &executor);
    if (status != ACL_SUCCESS) {
        return status;
    }
    void *workspace = NULL;
    status = workspace_pool_get(&cache->pool, size, cache->stream, &workspace);
    if (status != ACL_SUCCESS) {
#ifndef PLANT_LEAK /* build with -DPLANT_LEAK to give the fault sweep something to find */
        aclDestroyAclOpExecutor(executor);
#endif
        return status;
    }
#ifdef PLANT_EARLY_PUT /* the next user of the pool could now get the same bytes */
    workspace_pool_put(&cache->pool);
#endif
    status = aclnnInplaceQuantScatter(workspace, size, executor, cache->stream);
    workspace_pool_put(&cache->pool);
    return status;
}

aclError kv_cache_append(KvCache *cache, void *values, int64_t tokens)
{
    if (tokens < 1 || tokens > cache->capacity - cache->length) {
        return ACL_ERROR_INVALID_PARAM;
    }
    const int64_t whole[] = {cache->batch, cache->capacity, cache->channels};
    const int64_t added[] = {cache->batch, tokens, cache->channels};
    int32_t *starts = (int32_t *)cache->positions + cache->length * cache->batch;
    aclTensor *operands[] = {
        describe(cache->codes, ACL_INT8, whole, 3),
        describe(starts, ACL_INT32, &cache->batch, 1),
        describe(values, ACL_FLOAT16, added, 3),
        describe(cache->scales, ACL_FLOAT, &cache->channels, 1),
    };
    aclError status = scatter(cache, operands); /* phase 1 refuses a null descriptor */
    for (size_t i = 0; i < sizeof operands / sizeof *operands; ++i) {
        aclDestroyTensor(operands[i]);
    }
    cache->length += status == ACL_SUCCESS ? tokens : 0;
    return status;
}

int64_t kv_cache_length(const KvCache *cache)
{
    return cache->length;
}

aclError kv_cache_read(KvCache *cache, int8_t *codes)
{
    size_t size = size_of_codes(cache);
    aclError status = aclrtSynchronizeStream(cache->stream);
    return status ? status : aclrtMemcpy(codes, size, cache->codes, size, ACL_MEMCPY_DEVICE_TO_HOST);
}

void kv_cache_destroy(KvCache *cache)
{
    if (!cache) {
        return;
    }
    if (cache->stream) {
        aclrtDestroyStream(cache->stream); /* waits for the queued work */
    }
    workspace_pool_release(&cache->pool);
    void *blocks[] = {cache->codes, cache->scales, cache->positions};
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; ++i) {
        if (blocks[i]) {
            aclrtFree(blocks[i]);
        }
    }
    free(cache);
}
