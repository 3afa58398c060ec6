/* Barriers between cores. Within a core each call is complete when it returns, so the flags and
 * barriers between pipes, and the cache calls, have nothing to do. */
#pragma once

#include "tensors.h"

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
enum event_t : int8_t {
    EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7
};
enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

inline void pipe_barrier(pipe_t) {}
inline void set_flag(pipe_t, pipe_t, int) {}
inline void wait_flag(pipe_t, pipe_t, int) {}
inline void dcci(const volatile void *, int, int = 0) {}

namespace AscendC {

using TEventID = int8_t;
enum class HardEvent : uint8_t {
    MTE2_V, V_MTE2, MTE3_V, V_MTE3, V_V, MTE3_MTE2, MTE2_MTE3, S_V, V_S, S_MTE2, MTE2_S, S_MTE3,
    MTE3_S, MTE2_MTE2, MTE3_MTE3, MAX
};
enum class CacheLine : uint64_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint64_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
enum class MemDsbT { ALL, DDR, UB, SEQ };

template <pipe_t> void PipeBarrier() {}
template <HardEvent> void SetFlag(int32_t) {}
template <HardEvent> void WaitFlag(int32_t) {}
template <MemDsbT> void DataSyncBarrier() {}
template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(const GlobalTensor<T> &) {}
inline void Barrier() {}
inline void ICachePreLoad(int64_t) {}

template <pipe_t, pipe_t> struct TQueSync {
    void SetFlag(TEventID) {}
    void WaitFlag(TEventID) {}
};

template <bool isAIVOnly = true> void SyncAll() { emu::engine->barrier(GetBlockNum()); }

template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t> &, const LocalTensor<int32_t> &, int32_t usedCores = 0)
{
    emu::engine->barrier(usedCores ? usedCores : GetBlockNum());
}

}  // namespace AscendC
