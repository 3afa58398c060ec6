/* memcpy cannot reach device memory. */
#include "sample.h"

int main(void)
{
    start();
    float result[COUNT];
    /* snippet */
    void *data = device_zeros(BYTES);
#ifdef FIXED
    aclrtMemcpy(result, BYTES, data, BYTES, ACL_MEMCPY_DEVICE_TO_HOST);
#else
    memcpy(result, data, BYTES);
#endif
    /* end */
    printf("%g\n", result[0]);
    finish();
    return 0;
}
