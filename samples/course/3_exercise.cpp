// Should print the squares of the diagonal: "squares = 1 25 81".
#include "course.h"

int main()
{
    Device device;
    Floats matrix{1, 2, 3, 4, 5, 6, 7, 8, 9}, squares{0, 0, 0};

    const int64_t storage[] = {9}, shape[] = {3}, strides[] = {4 * sizeof(float)};
    aclTensor *diagonal =
        aclCreateTensor(shape, 1, ACL_FLOAT, strides, 0, ACL_FORMAT_ND, storage, 1, matrix.data());
    Multiplication squaring(diagonal, diagonal, squares.get(), device.stream);
    CHECK(aclrtSynchronizeStream(device.stream));
    print("squares", squares);
    CHECK(aclDestroyTensor(diagonal));
}
