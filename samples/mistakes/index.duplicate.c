/* Two different values go to one element. */
#include "aclnnop/aclnn_index_put_impl.h"
#include "sample.h"

int main(void)
{
    start();
    float numbers[] = {10, 20, 30};
    aclTensor *values = TENSOR(upload(numbers, sizeof numbers), ACL_FLOAT, 3);
    aclTensor *cache = float_zeros(COUNT);
    /* snippet */
#ifdef FIXED
    int64_t positions[] = {1, 4, 2};
#else
    int64_t positions[] = {1, 4, 1};
#endif
    aclTensorList *indices = index_list(positions, 3);
    LAUNCH(aclnnIndexPutImpl, stream, cache, indices, values, false, false);
    /* end */
    CHECK(aclDestroyTensorList(indices));
    finish();
    return 0;
}
