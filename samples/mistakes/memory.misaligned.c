/* An offset that counts elements is added to an address that counts bytes. */
#include "aclnnop/aclnn_abs.h"
#include "sample.h"

int main(void)
{
    start();
    aclTensor *y = float_zeros(COUNT);
    /* snippet */
    char *rows = (char *)device_zeros(2 * BYTES);
    int first = 3;
#ifdef FIXED
    aclTensor *x = TENSOR(rows + first * sizeof(float), ACL_FLOAT, COUNT);
#else
    aclTensor *x = TENSOR(rows + first, ACL_FLOAT, COUNT);
#endif
    LAUNCH(aclnnAbs, stream, x, y);
    /* end */
    finish();
    return 0;
}
