/* An INT8 cache of attention keys or values, of shape [batch, capacity, channels]. */
#ifndef KV_CACHE_H
#define KV_CACHE_H

#include "acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct KvCache KvCache;

/* A value is stored as round(value / scales[channel]). `scales` is host memory, and `channels`
 * a multiple of 32. The calling thread needs a device. */
aclError kv_cache_create(int64_t batch, int64_t capacity, int64_t channels, const float *scales,
                         KvCache **cache);

/* Queues the storing of `tokens` more tokens for each sequence. `values` is device memory with
 * FLOAT16 [batch, tokens, channels], which must last until the next read. A call that fails
 * leaves the length as it was. */
aclError kv_cache_append(KvCache *cache, void *values, int64_t tokens);

int64_t kv_cache_length(const KvCache *cache);

/* Waits, and copies the whole cache to host memory. Unused tokens are zero. */
aclError kv_cache_read(KvCache *cache, int8_t *codes);

void kv_cache_destroy(KvCache *cache);

#ifdef __cplusplus
}
#endif

#endif
