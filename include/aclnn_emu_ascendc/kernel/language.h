/* The keywords, built-in variables and constants that the vendor's compiler adds to C++. */
#pragma once

#include <cfloat>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <limits>
#include <type_traits>

#include "../engine.h"

#ifndef __global__ /* a direct launch's build keeps the word, to find the kernels by */
#define __global__
#endif
#define __aicore__
#define __host__
#define __host_aicore__
#define __vector__
#define __mix__(...)
#define __schedmode__(...)
#define __gm__
#define __ubuf__
#define __local_mem__
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define __forceinline__ inline
#define __BLOCK_LOCAL__
#define GM_ADDR uint8_t *

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* Every block runs on a vector core. */
#define KERNEL_TASK_TYPE_DEFAULT(type)
#define KERNEL_TASK_TYPE(key, type)
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCEND_IS_NOT_AIV constexpr(false)
#define ASCEND_IS_NOT_AIC constexpr(true)

namespace aclnn_emu_ascendc {

/* Each library has its own, and sets it whenever one of its kernels starts. */
__attribute__((visibility("hidden"))) inline const ac_engine *engine;

inline ac_registers &Core() { return *engine->core; }

/* A parameter of this type takes no part in deducing T. */
template <class T> using Given = typename std::enable_if<true, T>::type;

template <int64_t ac_registers::*field> struct BuiltIn {
    operator int64_t() const { return Core().*field; }
};

}  // namespace aclnn_emu_ascendc

constexpr aclnn_emu_ascendc::BuiltIn<&ac_registers::block_index> block_idx;
constexpr aclnn_emu_ascendc::BuiltIn<&ac_registers::block_count> block_num;
inline int64_t get_block_idx() { return block_idx; }
inline int64_t get_block_num() { return block_num; }

namespace AscendC {

namespace emu = ::aclnn_emu_ascendc;

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
constexpr int32_t g_coreType = AIV;

constexpr uint16_t ONE_BLK_SIZE = 32, DEFAULT_C0_SIZE = 32, ONE_REPEAT_BYTE_SIZE = 256;
constexpr int32_t DEFAULT_BLK_NUM = 8, BLOCK_CUBE = 16, VECTOR_REG_WIDTH = 256;
constexpr uint8_t DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8, MAX_REPEAT_TIMES = 255;
constexpr uint8_t DEFAULT_DATA_COPY_NBURST = 1, DEFAULT_DATA_COPY_STRIDE = 0;
constexpr uint8_t ONE_BLK_FLOAT_NUM = 8, ONE_BLK_HALF_NUM = 16, BRCB_BROADCAST_NUMBER = 8;
constexpr uint8_t ONE_REPEAT_FLOAT_SIZE = 64, ONE_REPEAT_HALF_SIZE = 128, ONE_BYTE_BIT_SIZE = 8;
constexpr uint8_t NCHW_CONV_ADDR_LIST_SIZE = 16;
constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {0, 0}, FULL_MASK = UINT64_MAX;

inline int64_t GetBlockIdx() { return ::block_idx; }
inline int64_t GetBlockNum() { return ::block_num; }
inline int64_t GetSubBlockIdx() { return 0; }
inline int64_t GetSubBlockNum() { return 1; }
inline int64_t GetTaskRation() { return 1; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

/* A kernel's own `workspace` argument already points past the system's part. */
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace)
{
    return emu::Core().user_workspace ? emu::Core().user_workspace : workspace;
}
inline void SetSysWorkspace(GM_ADDR) {}
inline void SetSysWorkspaceForce(GM_ADDR) {}

}  // namespace AscendC

inline GM_ADDR GetSysWorkSpacePtr() { return aclnn_emu_ascendc::Core().system_workspace; }

namespace AscendC {
using ::GetSysWorkSpacePtr;
}
