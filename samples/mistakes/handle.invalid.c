/* A list destroys its members, so they must not be destroyed again. */
#include "sample.h"

int main(void)
{
    start();
    int64_t count = COUNT;
    const aclTensor *tensor = aclCreateTensor(&count, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &count,
                                              1, device_zeros(BYTES));
    /* snippet */
    aclTensorList *list = aclCreateTensorList(&tensor, 1);
#ifdef FIXED
    aclDestroyTensorList(list);
#else
    aclDestroyTensorList(list);
    aclDestroyTensor(tensor);
#endif
    /* end */
    finish();
    return 0;
}
