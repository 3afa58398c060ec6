// Prints "cube = 1 8 27".
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2, 3}, square{0, 0, 0}, cube{0, 0, 0};
    aclrtStream first = device.stream, second;
    aclrtEvent ready;
    CHECK(aclrtCreateStream(&second));
    CHECK(aclrtCreateEvent(&ready));

    Multiplication squaring(x.get(), x.get(), square.get(), first);
    CHECK(aclrtRecordEvent(ready, first));
    CHECK(aclrtStreamWaitEvent(second, ready));
    Multiplication cubing(square.get(), x.get(), cube.get(), second);

    CHECK(aclrtSynchronizeStream(second));
    CHECK(aclrtSynchronizeStream(first));
    print("cube", cube);
    CHECK(aclrtDestroyEvent(ready));
    CHECK(aclrtDestroyStream(second));
}
