// Lesson 3: a transpose and a column are descriptors of the same bytes.
#include "course.h"

int main()
{
    Device device;
    Floats matrix{1, 2, 3,
                  4, 5, 6};
    const int64_t storage[] = {6};

    // Element (i, j) of a view is at offset + i * strides[0] + j * strides[1].
    const int64_t shape[] = {3, 2}, strides[] = {1, 3};
    aclTensor *transposed =
        aclCreateTensor(shape, 2, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, storage, 1, matrix.data());
    const int64_t height[] = {2}, step[] = {3};
    aclTensor *last_column =
        aclCreateTensor(height, 1, ACL_FLOAT, step, 2, ACL_FORMAT_ND, storage, 1, matrix.data());

    Floats one{1}, minus_one{-1};
    Tensor<float> copy(ACL_FLOAT, {3, 2}, std::vector<float>(6));
    Multiplication reads_a_view(transposed, one.get(), copy.get(), device.stream);
    Multiplication writes_a_view(last_column, minus_one.get(), last_column, device.stream);
    CHECK(aclrtSynchronizeStream(device.stream));
    print("copy", copy);
    print("matrix", matrix);

    CHECK(aclDestroyTensor(transposed));
    CHECK(aclDestroyTensor(last_column));
}
