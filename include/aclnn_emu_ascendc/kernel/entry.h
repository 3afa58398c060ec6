/* How an operator's kernel is entered, and how it reads its tiling. */
#pragma once

#include <utility>

#include "numbers.h"

namespace aclnn_emu_ascendc {

template <class... Parameters, size_t... places>
void Enter(void (*kernel)(Parameters...), void **arguments, std::index_sequence<places...>)
{
    kernel(static_cast<Parameters>(arguments[places])...);
}

template <size_t count, class... Parameters>
void Enter(void (*kernel)(Parameters...), const ac_engine *given, void *arguments)
{
    static_assert(sizeof...(Parameters) <= count,
                  "a kernel takes the operator's inputs, its outputs, workspace and tiling");
    engine = given;
    Enter(kernel, static_cast<void **>(arguments), std::index_sequence_for<Parameters...>());
}

template <class T> T ReadTiling(const void *tiling)
{
    T data;
    std::memcpy(static_cast<void *>(&data), tiling, sizeof data);
    return data;
}

/* The build defines this for a key that REGISTER_TILING_FOR_TILINGKEY names. */
#define ACLNN_EMU_TILING AclnnEmuTiling

}  // namespace aclnn_emu_ascendc

#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define REGISTER_TILING_DEFAULT(Type) using AclnnEmuTiling [[maybe_unused]] = Type
#define REGISTER_TILING_FOR_TILINGKEY(condition, Type)
#define REGISTER_NONE_TILING
#define GET_TILING_DATA_WITH_STRUCT(Type, name, tiling) \
    Type name = aclnn_emu_ascendc::ReadTiling<Type>(tiling);
#define GET_TILING_DATA(name, tiling) GET_TILING_DATA_WITH_STRUCT(ACLNN_EMU_TILING, name, tiling)
#define GET_TILING_DATA_PTR_WITH_STRUCT(Type, name, tiling) \
    Type *name = reinterpret_cast<Type *>(tiling);
#define GET_TILING_DATA_MEMBER(Type, member, name, tiling) \
    auto name = aclnn_emu_ascendc::ReadTiling<Type>(tiling).member;
#define __tiling_data_ptr__
