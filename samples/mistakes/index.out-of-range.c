/* An index is one past the last element. */
#include "aclnnop/aclnn_index_put_impl.h"
#include "sample.h"

int main(void)
{
    start();
    float numbers[] = {10, 20, 30};
    aclTensor *values = TENSOR(upload(numbers, sizeof numbers), ACL_FLOAT, 3);
    /* snippet */
    aclTensor *cache = float_zeros(8);
#ifdef FIXED
    int64_t positions[] = {5, 6, 7};
#else
    int64_t positions[] = {6, 7, 8};
#endif
    aclTensorList *indices = index_list(positions, 3);
    LAUNCH(aclnnIndexPutImpl, stream, cache, indices, values, false, false);
    /* end */
    aclrtSynchronizeStream(stream); /* returns the device fault */
    CHECK(aclDestroyTensorList(indices));
    finish();
    return 0;
}
