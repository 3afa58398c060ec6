/* Stores a prompt of three tokens in the cache, and prints the first channel of each token. */
#include <stdio.h>

#include "kv_cache.h"

enum { CAPACITY = 4, PROMPT = 3, CHANNELS = 32 };

static aclError store_and_print(void *prompt)
{
    float scales[CHANNELS];
    for (int i = 0; i < CHANNELS; ++i) {
        scales[i] = 0.25f;
    }
    int8_t codes[CAPACITY][CHANNELS];
    KvCache *cache = NULL;
    aclError status = kv_cache_create(1, CAPACITY, CHANNELS, scales, &cache);
    status = status ? status : kv_cache_append(cache, prompt, PROMPT);
    status = status ? status : kv_cache_read(cache, codes[0]);
    kv_cache_destroy(cache);
    if (status == ACL_SUCCESS) {
        printf("%d %d %d %d\n", codes[0][0], codes[1][0], codes[2][0], codes[3][0]);
    }
    return status;
}

static aclError run(void)
{
    const float tokens[PROMPT] = {1.0f, -2.5f, 100.0f};
    aclFloat16 values[PROMPT * CHANNELS];
    for (int i = 0; i < PROMPT * CHANNELS; ++i) {
        values[i] = aclFloatToFloat16(tokens[i / CHANNELS]);
    }
    void *prompt = NULL;
    aclError status = aclrtMalloc(&prompt, sizeof values, ACL_MEM_MALLOC_HUGE_FIRST);
    if (status != ACL_SUCCESS) {
        return status;
    }
    status = aclrtMemcpy(prompt, sizeof values, values, sizeof values, ACL_MEMCPY_HOST_TO_DEVICE);
    status = status ? status : store_and_print(prompt);
    aclrtFree(prompt);
    return status;
}

int main(void)
{
    aclError status = aclInit(NULL);
    if (status == ACL_SUCCESS) {
        status = aclrtSetDevice(0);
        if (status == ACL_SUCCESS) {
            status = run();
            aclrtResetDevice(0);
        }
        aclFinalize();
    }
    if (status != ACL_SUCCESS) {
        fprintf(stderr, "failed with status %d\n", status);
    }
    return status != ACL_SUCCESS;
}
