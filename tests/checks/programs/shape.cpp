// A C++ program releases a tensor's shape with delete[].
#include "aclnn/acl_meta.h"

int main()
{
    int64_t size = 1, *shape;
    uint64_t rank;
    aclTensor *tensor = aclCreateTensor(&size, 1, ACL_FLOAT, 0, 0, ACL_FORMAT_ND, &size, 1, 0);
    aclGetViewShape(tensor, &shape, &rank);
    delete[] shape;
    return aclDestroyTensor(tensor);
}
