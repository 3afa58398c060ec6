/* printf, DumpTensor and assertions. They print at once, to the program's standard output. */
#pragma once

#include <cassert>

#include "tensors.h"

namespace aclnn_emu_ascendc {

/* A kernel's %d takes an integer of any size, and its %f a half. */
template <class T> auto Printable(T value)
{
    if constexpr (TYPE<T> == AC_F16 || TYPE<T> == AC_BF16) {
        return static_cast<double>(value);
    } else if constexpr (std::is_convertible_v<T, int64_t> && !std::is_floating_point_v<T>) {
        return static_cast<int64_t>(value);
    } else {
        return value;
    }
}

/* Host code in an .asc file may come here too, when no kernel has yet run. */
template <class... Values> void Print(const char *format, Values... values)
{
    ac_registers idle, &core = engine ? Core() : idle;
    core.is_in_library = 1;
    std::printf(format, Printable(values)..., 0);
    core.is_in_library = 0;
}

template <class Tensor>
void Dump(const Tensor &tensor, const char *place, uint32_t label, uint32_t count, uint32_t row)
{
    using T = typename Tensor::PrimType;
    Print("DumpTensor: desc=%u, block=%d, position=%s, dump_size=%u\n[", label, Core().block_index,
          place, count);
    for (uint32_t i = 0; i < count; ++i) {
        Print(!i ? "" : row && i % row == 0 ? ",\n " : ", ");
        Print(!std::is_integral_v<T> ? "%g"
              : std::is_signed_v<T>  ? "%ld"
                                     : "%lu",
              tensor.GetValue(i));
    }
    Print("]\n");
}

inline uint32_t RowOf(const AscendC::ShapeInfo &info)
{
    return info.shapeDim ? info.shape[info.shapeDim - 1] : 0;
}

}  // namespace aclnn_emu_ascendc

namespace AscendC {

template <class... Values> void printf(const char *format, Values... values)
{
    emu::Print(format, values...);
}
template <class... Values> void PRINTF(const char *format, Values... values)
{
    emu::Print(format, values...);
}

template <class T>
void DumpTensor(const LocalTensor<T> &tensor, uint32_t label, uint32_t count,
                const ShapeInfo &info = {})
{
    emu::Dump(tensor, "UB", label, count, emu::RowOf(info));
}
template <class T>
void DumpTensor(const GlobalTensor<T> &tensor, uint32_t label, uint32_t count,
                const ShapeInfo &info = {})
{
    emu::Dump(tensor, "GM", label, count, emu::RowOf(info));
}
template <class Tensor>
void DumpAccChkPoint(const Tensor &tensor, uint32_t label, uint32_t first, uint32_t count)
{
    DumpTensor(tensor[first], label, count);
}

inline void Trap() { emu::engine->trap("Trap", "it was called"); }

}  // namespace AscendC

#define ascendc_assert(condition, ...) \
    ((condition) ? void() \
                 : aclnn_emu_ascendc::engine->trap("ascendc_assert", #condition " is false"))

/* A kernel's assert may have a message. Host code in an .asc file shares the macro. */
#undef assert
#ifdef NDEBUG
#define assert(...) void()
#else
#define assert(...) ACLNN_EMU_ASSERT(__VA_ARGS__, )
#endif
#define ACLNN_EMU_ASSERT(condition, ...) \
    ((condition) ? void() : __assert_fail(#condition, __FILE__, __LINE__, __func__))

/* As on a card, these belong to the vendor's CPU mode and are not even compiled. */
#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define KERNEL_LOG(...)

/* Printing is always on. */
#define ENABLE_PRINTF()
