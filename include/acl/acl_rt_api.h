/* Optional C++ overloads of the runtime's functions. Those that would only turn a T * into a
 * void * need no declaration. */
#ifndef ACLNN_EMU_ACL_ACL_RT_API_H
#define ACLNN_EMU_ACL_ACL_RT_API_H

#include "acl_rt.h"

#ifdef __cplusplus

#define ACLNN_EMU_OVERLOAD(name, parameters, forwarded) \
    inline aclError name parameters { return forwarded; }
#define ACLNN_EMU_GENERIC template <typename T>
#define ACLNN_EMU_GENERIC_2 template <typename T, typename U>

/* The short name, with the arguments of a longer one. */
ACLNN_EMU_OVERLOAD(aclrtSynchronizeDevice, (int32_t ms), aclrtSynchronizeDeviceWithTimeout(ms))
ACLNN_EMU_OVERLOAD(aclrtSynchronizeStream, (aclrtStream on, int32_t ms),
                   aclrtSynchronizeStreamWithTimeout(on, ms))
ACLNN_EMU_OVERLOAD(aclrtSynchronizeEvent, (aclrtEvent awaited, int32_t ms),
                   aclrtSynchronizeEventWithTimeout(awaited, ms))
ACLNN_EMU_OVERLOAD(aclrtStreamWaitEvent, (aclrtStream on, aclrtEvent awaited, int32_t seconds),
                   aclrtStreamWaitEventWithTimeout(on, awaited, seconds))
ACLNN_EMU_OVERLOAD(aclrtCreateStream, (aclrtStream *made, uint32_t priority, uint32_t flags),
                   aclrtCreateStreamWithConfig(made, priority, flags))
ACLNN_EMU_OVERLOAD(aclrtCreateEvent, (aclrtEvent *made, uint32_t flags),
                   aclrtCreateEventExWithFlag(made, flags))
ACLNN_EMU_OVERLOAD(aclrtSetOpExecuteTimeOut, (uint64_t wanted, uint64_t *granted),
                   aclrtSetOpExecuteTimeOutV2(wanted, granted))
ACLNN_EMU_OVERLOAD(aclrtHostRegister, (void *host, uint64_t bytes, uint32_t flags),
                   aclrtHostRegisterV2(host, bytes, flags))

/* Results that land in a typed pointer. */
ACLNN_EMU_GENERIC
ACLNN_EMU_OVERLOAD(aclrtMalloc,
                   (T **made, size_t bytes, aclrtMemMallocPolicy policy,
                    aclrtMallocConfig *options = nullptr),
                   aclrtMallocWithCfg((void **)made, bytes, policy, options))
ACLNN_EMU_GENERIC
ACLNN_EMU_OVERLOAD(aclrtMalloc, (T **made, size_t bytes, aclrtMallocConfig *options = nullptr),
                   aclrtMalloc(made, bytes, ACL_MEM_MALLOC_HUGE_FIRST, options))
ACLNN_EMU_GENERIC
ACLNN_EMU_OVERLOAD(aclrtMallocHost, (T **made, size_t bytes, aclrtMallocConfig *options = nullptr),
                   aclrtMallocHostWithCfg((void **)made, bytes, options))
ACLNN_EMU_GENERIC
ACLNN_EMU_OVERLOAD(aclrtMemAllocManaged,
                   (T **made, size_t bytes, uint32_t flags = ACL_RT_MEM_ATTACH_GLOBAL),
                   (static_cast<aclError (*)(void **, uint64_t, uint32_t)>(aclrtMemAllocManaged))(
                       (void **)made, bytes, flags))
ACLNN_EMU_GENERIC
ACLNN_EMU_OVERLOAD(aclrtHostRegister,
                   (T *host, uint64_t bytes, aclrtHostRegisterType kind, T **mapped),
                   aclrtHostRegister((void *)host, bytes, kind, (void **)mapped))
ACLNN_EMU_GENERIC
ACLNN_EMU_OVERLOAD(aclrtHostGetDevicePointer, (T *host, T **mapped, uint32_t flags),
                   aclrtHostGetDevicePointer((void *)host, (void **)mapped, flags))

/* Batches of typed pointers, with a table of attributes or one attribute for all. */
#define ACLNN_EMU_BATCH T **to, size_t *limits, U **from, size_t *bytes, size_t count
#define ACLNN_EMU_UNTYPED_BATCH (void **)to, limits, (void **)from, bytes, count
#define ACLNN_EMU_TABLE aclrtMemcpyBatchAttr *table, size_t *starts, size_t rows

namespace aclnn_emu_detail {
inline size_t *first_row()
{
    static size_t start = 0;
    return &start;
}
} // namespace aclnn_emu_detail

#define ACLNN_EMU_ONE_ROW &all, aclnn_emu_detail::first_row(), 1

ACLNN_EMU_GENERIC_2
ACLNN_EMU_OVERLOAD(aclrtMemcpyBatch, (ACLNN_EMU_BATCH, ACLNN_EMU_TABLE, size_t * = nullptr),
                   aclrtMemcpyBatchV2(ACLNN_EMU_UNTYPED_BATCH, table, starts, rows))
ACLNN_EMU_GENERIC_2
ACLNN_EMU_OVERLOAD(aclrtMemcpyBatch,
                   (ACLNN_EMU_BATCH, aclrtMemcpyBatchAttr all, size_t * = nullptr),
                   aclrtMemcpyBatchV2(ACLNN_EMU_UNTYPED_BATCH, ACLNN_EMU_ONE_ROW))
ACLNN_EMU_GENERIC_2
ACLNN_EMU_OVERLOAD(aclrtMemcpyBatchAsync, (ACLNN_EMU_BATCH, ACLNN_EMU_TABLE, aclrtStream on),
                   aclrtMemcpyBatchAsyncV2(ACLNN_EMU_UNTYPED_BATCH, table, starts, rows, on))
ACLNN_EMU_GENERIC_2
ACLNN_EMU_OVERLOAD(aclrtMemcpyBatchAsync,
                   (ACLNN_EMU_BATCH, aclrtMemcpyBatchAttr all, aclrtStream on),
                   aclrtMemcpyBatchAsyncV2(ACLNN_EMU_UNTYPED_BATCH, ACLNN_EMU_ONE_ROW, on))
ACLNN_EMU_GENERIC_2
ACLNN_EMU_OVERLOAD(aclrtMemcpyBatchAsync,
                   (ACLNN_EMU_BATCH, ACLNN_EMU_TABLE, size_t *failed, aclrtStream on),
                   aclrtMemcpyBatchAsync(ACLNN_EMU_UNTYPED_BATCH, table, starts, rows, failed, on))
ACLNN_EMU_GENERIC_2
ACLNN_EMU_OVERLOAD(aclrtMemcpyBatchAsync,
                   (ACLNN_EMU_BATCH, aclrtMemcpyBatchAttr all, size_t *failed, aclrtStream on),
                   aclrtMemcpyBatchAsync(ACLNN_EMU_UNTYPED_BATCH, ACLNN_EMU_ONE_ROW, failed, on))

#undef ACLNN_EMU_ONE_ROW
#undef ACLNN_EMU_TABLE
#undef ACLNN_EMU_UNTYPED_BATCH
#undef ACLNN_EMU_BATCH
#undef ACLNN_EMU_GENERIC_2
#undef ACLNN_EMU_GENERIC
#undef ACLNN_EMU_OVERLOAD

#endif
#endif
