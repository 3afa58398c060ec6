/* A second stream reads a result without waiting for the first. */
#include "sample.h"

int main(void)
{
    start();
    aclTensor *x = float_zeros(COUNT), *y = float_zeros(COUNT), *z = float_zeros(COUNT);
    aclrtStream other_stream;
    aclrtEvent done;
    CHECK(aclrtCreateStream(&other_stream));
    CHECK(aclrtCreateEvent(&done));
    /* snippet */
    LAUNCH(aclnnMul, stream, x, x, y);
#ifdef FIXED
    aclrtRecordEvent(done, stream);
    aclrtStreamWaitEvent(other_stream, done);
#endif
    LAUNCH(aclnnMul, other_stream, y, y, z);
    /* end */
    CHECK(aclrtSynchronizeDevice());
    CHECK(aclrtDestroyEvent(done));
    CHECK(aclrtDestroyStream(other_stream));
    finish();
    return 0;
}
