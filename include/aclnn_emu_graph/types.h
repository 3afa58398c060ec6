/* Statuses, enumerations and the string class of graph mode. */
#ifndef ACLNN_EMU_GRAPH_TYPES_H
#define ACLNN_EMU_GRAPH_TYPES_H

/* Programs get these standard headers through the vendor's, and some rely on it. */
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace ge {

typedef char char_t;
typedef float float32_t;
typedef double float64_t;
typedef uint32_t Status;
typedef uint32_t graphStatus;

const Status SUCCESS = 0;
const Status FAILED = 0xFFFFFFFF;
const graphStatus GRAPH_SUCCESS = 0;
const graphStatus GRAPH_FAILED = 0xFFFFFFFF;
const graphStatus GRAPH_PARAM_INVALID = 50331649;
const graphStatus GRAPH_NOT_CHANGED = 1343242304;

/* Options of the graph compiler. They are accepted, and change nothing. */
const char *const OO_LEVEL = "ge.oo.level";
const char *const OO_CONSTANT_FOLDING = "ge.oo.constantFolding";

const int64_t UNKNOWN_DIM = -1;
const int64_t UNKNOWN_DIM_NUM = -2;
const std::vector<int64_t> UNKNOWN_RANK = {UNKNOWN_DIM_NUM};
const int32_t kDataTypeSizeBitOffset = 1000;

enum DataType {
    DT_FLOAT = 0,
    DT_FLOAT16 = 1,
    DT_INT8 = 2,
    DT_INT32 = 3,
    DT_UINT8 = 4,
    DT_INT16 = 6,
    DT_UINT16 = 7,
    DT_UINT32 = 8,
    DT_INT64 = 9,
    DT_UINT64 = 10,
    DT_DOUBLE = 11,
    DT_BOOL = 12,
    DT_STRING = 13,
    DT_DUAL_SUB_INT8 = 14,
    DT_DUAL_SUB_UINT8 = 15,
    DT_COMPLEX64 = 16,
    DT_COMPLEX128 = 17,
    DT_QINT8 = 18,
    DT_QINT16 = 19,
    DT_QINT32 = 20,
    DT_QUINT8 = 21,
    DT_QUINT16 = 22,
    DT_RESOURCE = 23,
    DT_STRING_REF = 24,
    DT_DUAL = 25,
    DT_VARIANT = 26,
    DT_BF16 = 27,
    DT_UNDEFINED = 28,
    DT_INT4 = 29,
    DT_UINT1 = 30,
    DT_INT2 = 31,
    DT_UINT2 = 32,
    DT_COMPLEX32 = 33,
    DT_HIFLOAT8 = 34,
    DT_FLOAT8_E5M2 = 35,
    DT_FLOAT8_E4M3FN = 36,
    DT_FLOAT8_E8M0 = 37,
    DT_FLOAT6_E3M2 = 38,
    DT_FLOAT6_E2M3 = 39,
    DT_FLOAT4_E2M1 = 40,
    DT_FLOAT4_E1M2 = 41,
    DT_HIFLOAT4 = 42,
    DT_MAX = 43
};

enum Format {
    FORMAT_NCHW = 0,
    FORMAT_NHWC = 1,
    FORMAT_ND = 2,
    FORMAT_NC1HWC0 = 3,
    FORMAT_FRACTAL_Z = 4,
    FORMAT_NC1C0HWPAD = 5,
    FORMAT_NHWC1C0 = 6,
    FORMAT_FSR_NCHW = 7,
    FORMAT_FRACTAL_DECONV = 8,
    FORMAT_C1HWNC0 = 9,
    FORMAT_FRACTAL_DECONV_TRANSPOSE = 10,
    FORMAT_FRACTAL_DECONV_SP_STRIDE_TRANS = 11,
    FORMAT_NC1HWC0_C04 = 12,
    FORMAT_FRACTAL_Z_C04 = 13,
    FORMAT_CHWN = 14,
    FORMAT_FRACTAL_DECONV_SP_STRIDE8_TRANS = 15,
    FORMAT_HWCN = 16,
    FORMAT_NC1KHKWHWC0 = 17,
    FORMAT_BN_WEIGHT = 18,
    FORMAT_FILTER_HWCK = 19,
    FORMAT_HASHTABLE_LOOKUP_LOOKUPS = 20,
    FORMAT_HASHTABLE_LOOKUP_KEYS = 21,
    FORMAT_HASHTABLE_LOOKUP_VALUE = 22,
    FORMAT_HASHTABLE_LOOKUP_OUTPUT = 23,
    FORMAT_HASHTABLE_LOOKUP_HITS = 24,
    FORMAT_C1HWNCoC0 = 25,
    FORMAT_MD = 26,
    FORMAT_NDHWC = 27,
    FORMAT_FRACTAL_ZZ = 28,
    FORMAT_FRACTAL_NZ = 29,
    FORMAT_NCDHW = 30,
    FORMAT_DHWCN = 31,
    FORMAT_NDC1HWC0 = 32,
    FORMAT_FRACTAL_Z_3D = 33,
    FORMAT_CN = 34,
    FORMAT_NC = 35,
    FORMAT_DHWNC = 36,
    FORMAT_FRACTAL_Z_3D_TRANSPOSE = 37,
    FORMAT_FRACTAL_ZN_LSTM = 38,
    FORMAT_FRACTAL_Z_G = 39,
    FORMAT_RESERVED = 40,
    FORMAT_ALL = 41,
    FORMAT_NULL = 42,
    FORMAT_ND_RNN_BIAS = 43,
    FORMAT_FRACTAL_ZN_RNN = 44,
    FORMAT_NYUV = 45,
    FORMAT_NYUV_A = 46,
    FORMAT_NCL = 47,
    FORMAT_FRACTAL_Z_WINO = 48,
    FORMAT_C1HWC0 = 49,
    FORMAT_FRACTAL_NZ_C0_16 = 50,
    FORMAT_FRACTAL_NZ_C0_32 = 51,
    FORMAT_FRACTAL_NZ_C0_2 = 52,
    FORMAT_FRACTAL_NZ_C0_4 = 53,
    FORMAT_FRACTAL_NZ_C0_8 = 54,
    FORMAT_END = 55,
    FORMAT_MAX = 255
};

enum Placement { kPlacementHost = 0, kPlacementDevice = 1 };

/* In bytes; for a type of less than a byte, 1000 plus its bits; -1 if there is no fixed size. */
inline int GetSizeByDataType(DataType type)
{
    switch (type) {
    case DT_UINT1:
        return kDataTypeSizeBitOffset + 1;
    case DT_INT2: case DT_UINT2:
        return kDataTypeSizeBitOffset + 2;
    case DT_INT4: case DT_FLOAT4_E2M1: case DT_FLOAT4_E1M2: case DT_HIFLOAT4:
        return kDataTypeSizeBitOffset + 4;
    case DT_FLOAT6_E3M2: case DT_FLOAT6_E2M3:
        return kDataTypeSizeBitOffset + 6;
    case DT_INT8: case DT_UINT8: case DT_BOOL: case DT_QINT8: case DT_QUINT8:
    case DT_DUAL_SUB_INT8: case DT_DUAL_SUB_UINT8:
    case DT_HIFLOAT8: case DT_FLOAT8_E5M2: case DT_FLOAT8_E4M3FN: case DT_FLOAT8_E8M0:
        return 1;
    case DT_FLOAT16: case DT_BF16: case DT_INT16: case DT_UINT16: case DT_QINT16: case DT_QUINT16:
        return 2;
    case DT_FLOAT: case DT_INT32: case DT_UINT32: case DT_QINT32: case DT_COMPLEX32:
        return 4;
    case DT_DUAL:
        return 5;
    case DT_INT64: case DT_UINT64: case DT_DOUBLE: case DT_COMPLEX64:
    case DT_RESOURCE: case DT_VARIANT:
        return 8;
    case DT_COMPLEX128:
        return 16;
    default:
        return -1;
    }
}

class AscendString {
public:
    AscendString() {}
    AscendString(const char *text) : text_(text ? text : "") {}
    AscendString(const char *text, size_t length) : text_(text ? text : "", text ? length : 0) {}

    const char *GetString() const { return text_.c_str(); }
    size_t GetLength() const { return text_.size(); }

    bool operator<(const AscendString &other) const { return text_ < other.text_; }
    bool operator>(const AscendString &other) const { return text_ > other.text_; }
    bool operator<=(const AscendString &other) const { return text_ <= other.text_; }
    bool operator>=(const AscendString &other) const { return text_ >= other.text_; }
    bool operator==(const AscendString &other) const { return text_ == other.text_; }
    bool operator!=(const AscendString &other) const { return text_ != other.text_; }

private:
    std::string text_;
};

namespace aclnn_emu {

/* A parameter that takes any of the three kinds of string. */
struct Text : std::string {
    Text(const char *text) : std::string(text ? text : "") {}
    Text(const std::string &text) : std::string(text) {}
    Text(const AscendString &text) : std::string(text.GetString()) {}
};

inline graphStatus status_of(bool is_well) { return is_well ? GRAPH_SUCCESS : GRAPH_FAILED; }

}  // namespace aclnn_emu
}  // namespace ge

#endif
