/* numbers[mask] = 0, in plain C and with every step written out. */
#include <stdio.h>
#include <string.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_index_put_impl.h"

#define CHECK(call) \
    do { \
        int status = (call); \
        if (status != ACL_SUCCESS) { \
            fprintf(stderr, "%s returned %d\n", #call, status); \
            exit(EXIT_FAILURE); \
        } \
    } while (0)

static aclTensor *upload(const void *values, int64_t count, aclDataType dtype, void **address)
{
    size_t bytes = count * aclDataTypeSize(dtype);
    CHECK(aclrtMalloc(address, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(*address, bytes, values, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    return aclCreateTensor(&count, 1, dtype, NULL, 0, ACL_FORMAT_ND, &count, 1, *address);
}

int main(void)
{
    float numbers[] = {3, -1, 4, -1, 5};
    const float zero = 0, expected[] = {3, 0, 4, 0, 5};
    const bool is_negative[] = {false, true, false, true, false};

    aclrtStream stream;
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    CHECK(aclrtCreateStream(&stream));

    void *self_data, *mask_data, *value_data, *workspace = NULL;
    aclTensor *self = upload(numbers, 5, ACL_FLOAT, &self_data);
    const aclTensor *mask = upload(is_negative, 5, ACL_BOOL, &mask_data);
    aclTensor *value = upload(&zero, 1, ACL_FLOAT, &value_data);
    aclTensorList *indices = aclCreateTensorList(&mask, 1);

    /* Phase 1 checks the descriptors and plans; phase 2 queues the work. */
    uint64_t size;
    aclOpExecutor *executor;
    CHECK(aclnnIndexPutImplGetWorkspaceSize(self, indices, value, false, false, &size, &executor));
    if (size > 0) {
        CHECK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    }
    CHECK(aclnnIndexPutImpl(workspace, size, executor, stream));
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclrtMemcpy(numbers, sizeof numbers, self_data, sizeof numbers,
                      ACL_MEMCPY_DEVICE_TO_HOST));

    CHECK(aclDestroyTensor(self));
    CHECK(aclDestroyTensor(value));
    CHECK(aclDestroyTensorList(indices)); /* and with it the mask */
    if (workspace) {
        CHECK(aclrtFree(workspace));
    }
    CHECK(aclrtFree(self_data));
    CHECK(aclrtFree(mask_data));
    CHECK(aclrtFree(value_data));
    CHECK(aclrtDestroyStream(stream));
    CHECK(aclrtResetDevice(0));
    CHECK(aclFinalize());

    printf("numbers = %g %g %g %g %g\n", numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]);
    bool is_right = memcmp(numbers, expected, sizeof expected) == 0;
    puts(is_right ? "result is right" : "result is WRONG");
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
