/* Sizes and names of dtypes and formats. */
#pragma once

#include "../../aclnn_emu_graph/types.h"

namespace ge {

inline int64_t GetSizeInBytes(int64_t count, DataType type)
{
    int size = GetSizeByDataType(type);
    if (count < 0 || size < 0) {
        return -1;
    }
    return size > kDataTypeSizeBitOffset ? (count * (size - kDataTypeSizeBitOffset) + 7) / 8
                                         : count * size;
}

inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }

struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t &length)
    {
        int size = GetSizeByDataType(type);
        length = size > 0 ? size : length;
        return size > 0;
    }

    static std::string DataTypeToSerialString(DataType type)
    {
        switch (type) {
        case DT_FLOAT: return "DT_FLOAT";
        case DT_FLOAT16: return "DT_FLOAT16";
        case DT_BF16: return "DT_BFLOAT16";
        case DT_DOUBLE: return "DT_DOUBLE";
        case DT_BOOL: return "DT_BOOL";
        case DT_INT8: case DT_INT16: case DT_INT32: case DT_INT64:
            return "DT_INT" + std::to_string(8 * GetSizeByDataType(type));
        case DT_UINT8: case DT_UINT16: case DT_UINT32: case DT_UINT64:
            return "DT_UINT" + std::to_string(8 * GetSizeByDataType(type));
        default: return "dtype " + std::to_string(type);
        }
    }

    static std::string FormatToSerialString(Format format)
    {
        return format == FORMAT_ND ? "ND" : "format " + std::to_string(format);
    }
};

}  // namespace ge
