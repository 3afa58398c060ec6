/* Run with --devices 2 */
/* One rank skips the last collective, and leaves. */
#include "ranks.h"

int main(void)
{
    start_ranks();
    /* snippet */
    HcclAllReduce(data[0], data[0], 8, FP32, SUM, comms[0], streams[0]);
#ifdef FIXED
    HcclAllReduce(data[1], data[1], 8, FP32, SUM, comms[1], streams[1]);
    aclrtSynchronizeStream(streams[1]);
#endif
    HcclCommDestroy(comms[1]);
    aclrtSynchronizeStream(streams[0]);
    /* end */
    CHECK(HcclCommDestroy(comms[0]));
    finish_ranks();
    return 0;
}
