/* Events are not shared between processes here. */
#include "sample.h"

int main(void)
{
    start();
    aclrtEvent event = NULL;
    /* snippet */
#ifdef FIXED
    aclrtCreateEventExWithFlag(&event, ACL_EVENT_SYNC);
#else
    aclrtCreateEventExWithFlag(&event, ACL_EVENT_IPC);
#endif
    /* end */
    if (event) {
        CHECK(aclrtDestroyEvent(event));
    }
    finish();
    return 0;
}
