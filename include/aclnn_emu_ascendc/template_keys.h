/* Tiling keys that stand for a kernel's template arguments: op_host packs them, first in the lowest
 * bits, and the kernel's build unpacks them. Both read the one declaration. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

enum {
    C_DT_FLOAT = 0, C_DT_FLOAT16 = 1, C_DT_INT8 = 2, C_DT_INT32 = 3, C_DT_UINT8 = 4, C_DT_INT16 = 6,
    C_DT_UINT16 = 7, C_DT_UINT32 = 8, C_DT_INT64 = 9, C_DT_UINT64 = 10, C_DT_DOUBLE = 11,
    C_DT_BOOL = 12, C_DT_COMPLEX64 = 16, C_DT_BF16 = 27, C_DT_INT4 = 29, C_DT_COMPLEX32 = 33,
    C_DT_HIFLOAT8 = 34, C_DT_FLOAT8_E5M2 = 35, C_DT_FLOAT8_E4M3FN = 36, C_DT_FLOAT8_E8M0 = 37
};
enum { C_FORMAT_NCHW = 0, C_FORMAT_NHWC = 1, C_FORMAT_ND = 2, C_FORMAT_FRACTAL_NZ = 29 };
enum { ASCENDC_TPL_UI_RANGE, ASCENDC_TPL_UI_LIST, ASCENDC_TPL_UI_MIX };
enum { ASCENDC_TPL_1_BW = 1, ASCENDC_TPL_2_BW = 2, ASCENDC_TPL_4_BW = 4, ASCENDC_TPL_8_BW = 8 };

namespace aclnn_emu_ascendc {

constexpr uint64_t INVALID_KEY = UINT64_MAX;

/* The key holds the value itself, or if the parameter lists its values, the value's index. */
class KeyField {
public:
    constexpr explicit KeyField(int bits) : bits(bits) {}

    /* Ranges come first: their number, and then the first and last value of each. */
    template <class... Values> constexpr KeyField(int bits, int form, Values... values) : bits(bits)
    {
        const uint64_t given[] = {static_cast<uint64_t>(values)...};
        size_t ranges = form == ASCENDC_TPL_UI_LIST ? 0 : given[0];
        for (size_t at = form != ASCENDC_TPL_UI_LIST; at < sizeof...(values); ++count_) {
            first_[count_] = given[at];
            at += count_ < ranges;
            last_[count_] = given[at++];
        }
    }

    constexpr uint64_t Pack(uint64_t value) const
    {
        uint64_t index = 0;
        for (size_t i = 0; i < count_; index += last_[i] - first_[i] + 1, ++i) {
            if (first_[i] <= value && value <= last_[i]) {
                return index + value - first_[i];
            }
        }
        return count_ ? INVALID_KEY : value;
    }

    constexpr uint64_t Unpack(uint64_t index) const
    {
        for (size_t i = 0; i < count_; index -= last_[i] - first_[i] + 1, ++i) {
            if (index <= last_[i] - first_[i]) {
                return first_[i] + index;
            }
        }
        return count_ ? INVALID_KEY : index;
    }

    int bits;

private:
    uint64_t first_[256] = {}, last_[256] = {};
    size_t count_ = 0;
};

template <size_t count, class... Values>
constexpr uint64_t PackKey(const KeyField (&fields)[count], Values... values)
{
    uint64_t key = 0;
    size_t place = 0;
    int shift = 0;
    for (uint64_t value : {static_cast<uint64_t>(values)...}) {
        if (place == count || shift + fields[place].bits > 64 ||
            fields[place].Pack(value) == INVALID_KEY) {
            return INVALID_KEY;
        }
        key |= fields[place].Pack(value) << shift;
        shift += fields[place++].bits;
    }
    return key;
}

constexpr uint64_t UnpackKey(const KeyField *fields, size_t place, uint64_t key)
{
    for (size_t i = 0; i < place; ++i) {
        key >>= fields[i].bits;
    }
    return fields[place].Unpack(key & (UINT64_MAX >> (64 - fields[place].bits)));
}

}  // namespace aclnn_emu_ascendc

#define ASCENDC_TPL_ARGS_DECL(type, ...) \
    constexpr ::aclnn_emu_ascendc::KeyField aclnn_emu_key_fields[] = {__VA_ARGS__};
#define ASCENDC_TPL_BOOL_DECL(name, ...) ::aclnn_emu_ascendc::KeyField(1)
#define ASCENDC_TPL_DTYPE_DECL(name, ...) ::aclnn_emu_ascendc::KeyField(8)
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) ::aclnn_emu_ascendc::KeyField(8)
#define ASCENDC_TPL_FORMAT_DECL(name, ...) ::aclnn_emu_ascendc::KeyField(8)
#define ASCENDC_TPL_UINT_DECL(name, ...) ::aclnn_emu_ascendc::KeyField{__VA_ARGS__}

/* It lists the keys that a card's build makes ahead. Here each is built when it is first used. */
#define ASCENDC_TPL_SEL(...)

#define GET_TPL_TILING_KEY(...) ::aclnn_emu_ascendc::PackKey(aclnn_emu_key_fields, __VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
