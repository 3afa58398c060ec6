// A second stream reads a result without waiting for the first. Lesson 4 shows the cure.
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2, 3}, square{0, 0, 0}, cube{0, 0, 0};
    aclrtStream other_stream;
    CHECK(aclrtCreateStream(&other_stream));

    Multiplication squaring(x.get(), x.get(), square.get(), device.stream);
    Multiplication cubing(square.get(), x.get(), cube.get(), other_stream);

    CHECK(aclrtSynchronizeDevice());
    print("cube", cube);
    CHECK(aclrtDestroyStream(other_stream));
}
