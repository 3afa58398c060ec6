/* Each step makes a scalar and forgets it. */
#include "sample.h"

int main(void)
{
    start();
    /* snippet */
    for (int32_t step = 0; step < 3; ++step) {
        aclScalar *alpha = aclCreateScalar(&step, ACL_INT32);
        CHECK(alpha == NULL);
#ifdef FIXED
        aclDestroyScalar(alpha);
#endif
    }
    /* end */
    finish();
    return 0;
}
