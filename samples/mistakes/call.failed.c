/* The output has another shape than the result. */
#include "sample.h"

int main(void)
{
    start();
    /* snippet */
    aclTensor *x = float_zeros(8);
#ifdef FIXED
    aclTensor *y = float_zeros(8);
#else
    aclTensor *y = float_zeros(4);
#endif
    LAUNCH(aclnnMul, stream, x, x, y);
    /* end */
    finish();
    return 0;
}
