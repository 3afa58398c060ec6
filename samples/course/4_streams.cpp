// Lesson 4: an event orders two streams, and the host waits only once.
#include "course.h"

int main()
{
    Device device;
    Floats x{1, 2, 3}, square{0, 0, 0}, cube{0, 0, 0};
    aclrtStream first = device.stream, second;
    aclrtEvent square_is_ready;
    CHECK(aclrtCreateStream(&second));
    CHECK(aclrtCreateEvent(&square_is_ready));

    Multiplication squaring(x.get(), x.get(), square.get(), first);
    CHECK(aclrtRecordEvent(square_is_ready, first));

    CHECK(aclrtStreamWaitEvent(second, square_is_ready));
    Multiplication cubing(square.get(), x.get(), cube.get(), second);

    // The second stream waited for the first, so this wait covers both.
    CHECK(aclrtSynchronizeStream(second));
    print("cube", cube);

    CHECK(aclrtDestroyEvent(square_is_ready));
    CHECK(aclrtDestroyStream(second));
}
