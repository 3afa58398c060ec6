/* A stream waits for a signal that is queued behind the wait. */
#include "sample.h"

int main(void)
{
    start();
    aclrtNotify notify;
    CHECK(aclrtCreateNotify(&notify, 0));
    /* snippet */
#ifdef FIXED
    aclrtRecordNotify(notify, stream);
    aclrtWaitAndResetNotify(notify, stream, 0);
#else
    aclrtWaitAndResetNotify(notify, stream, 0);
    aclrtRecordNotify(notify, stream);
#endif
    aclrtSynchronizeStream(stream);
    /* end */
    CHECK(aclrtDestroyNotify(notify));
    finish();
    return 0;
}
