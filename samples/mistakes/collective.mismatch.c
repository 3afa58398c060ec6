/* Run with --devices 2 */
/* The ranks of an AllReduce give different counts. */
#include "ranks.h"

int main(void)
{
    start_ranks();
    /* snippet */
    HcclAllReduce(data[0], data[0], 8, FP32, SUM, comms[0], streams[0]);
#ifdef FIXED
    HcclAllReduce(data[1], data[1], 8, FP32, SUM, comms[1], streams[1]);
#else
    HcclAllReduce(data[1], data[1], 4, FP32, SUM, comms[1], streams[1]);
#endif
    aclrtSynchronizeStream(streams[0]);
    aclrtSynchronizeStream(streams[1]);
    /* end */
    CHECK(HcclCommDestroy(comms[0]));
    CHECK(HcclCommDestroy(comms[1]));
    finish_ranks();
    return 0;
}
