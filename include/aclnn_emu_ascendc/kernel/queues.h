/* The pipe that cuts the unified buffer into buffers, and the queues that hand them round. */
#pragma once

#include "synchronization.h"

namespace aclnn_emu_ascendc {

/* What InitBuffer gave to a queue, a TBuf or a pool. */
struct Buffers {
    int32_t first = AC_NO_BUFFER;
    int64_t size = 0;

    template <class T> AscendC::LocalTensor<T> Tensor(int32_t buffer, int64_t offset = 0) const
    {
        return {ac_local{engine->buffer_offset(buffer) + offset, buffer}, size - offset};
    }
};

}  // namespace aclnn_emu_ascendc

namespace AscendC {

template <TPosition source, TPosition target, int32_t depth, auto mask = 0> class TQueBind {
public:
    template <class T> __attribute__((noinline)) LocalTensor<T> AllocTensor()
    {
        return buffers.Tensor<T>(Step(AC_ALLOCATE, 0, __builtin_return_address(0)));
    }
    template <class T> __attribute__((noinline)) void AllocTensor(LocalTensor<T> &tensor)
    {
        tensor = buffers.Tensor<T>(Step(AC_ALLOCATE, 0, __builtin_return_address(0)));
    }

    template <class T> bool EnQue(const LocalTensor<T> &tensor)
    {
        Step(AC_ENQUEUE, tensor.Place().buffer);
        return true;
    }
    template <TPosition, TPosition, class T> bool EnQue(const LocalTensor<T> &tensor)
    {
        return EnQue(tensor);
    }

    template <class T> LocalTensor<T> DeQue() { return buffers.Tensor<T>(Step(AC_DEQUEUE)); }
    void DeQue() { Step(AC_DEQUEUE); }
    template <class T> void DeQue(LocalTensor<T> &tensor) { tensor = DeQue<T>(); }
    template <TPosition, TPosition, class T> LocalTensor<T> DeQue() { return DeQue<T>(); }

    template <class T> void FreeTensor(const LocalTensor<T> &tensor)
    {
        Step(AC_FREE, tensor.Place().buffer);
    }

    int32_t GetTensorCountInQue() { return Step(AC_COUNT_QUEUED); }
    bool HasTensorInQue() { return GetTensorCountInQue() > 0; }
    bool VacantInQue() { return GetTensorCountInQue() < depth; }
    bool HasIdleBuffer() { return Step(AC_COUNT_FREE) > 0; }
    void FreeAllEvent() {}

    emu::Buffers buffers;

private:
    int32_t Step(ac_queue_step step, int32_t buffer = 0, void *caller = nullptr)
    {
        return emu::engine->queue(step, buffers.first, buffer, caller);
    }
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<position, position, depth, mask> {};

template <TPosition position = TPosition::VECCALC> class TBuf {
public:
    template <class T> LocalTensor<T> Get() const { return buffers.Tensor<T>(buffers.first); }
    template <class T> LocalTensor<T> Get(uint32_t count) const
    {
        return GetWithOffset<T>(count, 0);
    }
    template <class T> LocalTensor<T> GetWithOffset(uint32_t count, uint32_t bytes) const
    {
        LocalTensor<T> tensor = buffers.Tensor<T>(buffers.first, bytes);
        tensor.SetSize(count);
        return tensor;
    }

    /* A TBuf has no queue, so these do nothing. */
    template <class T> LocalTensor<T> AllocTensor() const { return Get<T>(); }
    template <class T> LocalTensor<T> DeQue() const { return Get<T>(); }
    template <class T> void EnQue(const LocalTensor<T> &) const {}
    template <class T> void FreeTensor(const LocalTensor<T> &) const {}

    emu::Buffers buffers;
};

}  // namespace AscendC

namespace aclnn_emu_ascendc {

/* Hands out a stretch of the unified buffer, in order and in whole blocks. */
class Arena {
public:
    template <AscendC::TPosition source, AscendC::TPosition target, int32_t depth, auto mask>
    bool InitBuffer(AscendC::TQueBind<source, target, depth, mask> &queue, uint8_t count,
                    uint32_t bytes)
    {
        queue.buffers = Cut(bytes, count, depth);
        return true;
    }
    template <AscendC::TPosition position>
    bool InitBuffer(AscendC::TBuf<position> &buffer, uint32_t bytes)
    {
        buffer.buffers = Cut(bytes, 1, -1);
        return true;
    }
    bool InitBufPool(Arena &pool, uint32_t bytes)
    {
        pool.start_ = pool.top_ = top_;
        top_ += Whole(bytes);
        return true;
    }
    bool InitBufPool(Arena &pool, uint32_t, Arena &shared)
    {
        pool.start_ = pool.top_ = shared.start_;
        return true;
    }
    void Reset() { top_ = start_; }
    int64_t Top() const { return top_; }

private:
    static int64_t Whole(int64_t bytes) { return (bytes + 31) / 32 * 32; }

    Buffers Cut(uint32_t bytes, int32_t count, int32_t depth)
    {
        Buffers made = {engine->add_buffers(top_, Whole(bytes), count, depth), Whole(bytes)};
        top_ += made.size * count;
        return made;
    }

    int64_t start_ = 0, top_ = 0;
};

}  // namespace aclnn_emu_ascendc

namespace AscendC {

template <TPosition position, uint32_t count = 4> class TBufPool : public emu::Arena {};

class TPipe : public emu::Arena {
public:
    TPipe() { Init(); }
    void Init() { emu::Core().pipe = this; }
    void Destroy() { Reset(); }

    TEventID FetchEventID(HardEvent) { return 0; }
    template <HardEvent> TEventID FetchEventID() { return 0; }
    template <HardEvent> TEventID AllocEventID() { return 0; }
    template <HardEvent> void ReleaseEventID(TEventID) {}
};

}  // namespace AscendC

inline AscendC::TPipe *GetTPipePtr()
{
    return static_cast<AscendC::TPipe *>(aclnn_emu_ascendc::Core().pipe);
}

namespace AscendC {

using ::GetTPipePtr;

/* All of UB that the pipe has not handed out. */
template <class T, TPosition position> bool PopStackBuffer(LocalTensor<T> &tensor)
{
    int64_t top = GetTPipePtr() ? GetTPipePtr()->Top() : 0;
    tensor = {ac_local{top, AC_BY_ADDRESS}, emu::Core().ub_size - top};
    return top < emu::Core().ub_size;
}

enum class Hardware { GM, UB };

/* For kernels that do without a pipe. */
template <Hardware = Hardware::UB> class LocalMemAllocator {
public:
    template <class T> LocalTensor<T> Alloc(uint32_t count)
    {
        TBuf<> buffer;
        arena_.InitBuffer(buffer, count * emu::WIDTH<T> / 8);
        return buffer.Get<T>(count);
    }
    template <class T, uint32_t count> LocalTensor<T> Alloc() { return Alloc<T>(count); }
    template <TPosition, class T> LocalTensor<T> Alloc(uint32_t count) { return Alloc<T>(count); }
    template <TPosition, class T, uint32_t count> LocalTensor<T> Alloc() { return Alloc<T>(count); }
    uint32_t GetCurAddr() const { return arena_.Top(); }

private:
    emu::Arena arena_;
};

}  // namespace AscendC
