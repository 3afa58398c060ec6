/* Linked into every project's op_host, whose shape and type inference aclnn never calls. */
#include "aclnn_emu_ascendc/host.h"

namespace gert {

const Shape *InferShapeContext::GetInputShape(size_t) const { abort(); }
const Shape *InferShapeContext::GetRequiredInputShape(size_t) const { abort(); }
const Shape *InferShapeContext::GetOptionalInputShape(size_t) const { abort(); }
const Shape *InferShapeContext::GetDynamicInputShape(size_t, size_t) const { abort(); }
Shape *InferShapeContext::GetOutputShape(size_t) { abort(); }

ge::DataType InferDataTypeContext::GetInputDataType(size_t) const { abort(); }
ge::DataType InferDataTypeContext::GetRequiredInputDataType(size_t) const { abort(); }
ge::DataType InferDataTypeContext::GetOptionalInputDataType(size_t) const { abort(); }
ge::DataType InferDataTypeContext::GetDynamicInputDataType(size_t, size_t) const { abort(); }
ge::DataType InferDataTypeContext::GetOutputDataType(size_t) const { abort(); }
ge::graphStatus InferDataTypeContext::SetOutputDataType(size_t, ge::DataType) { abort(); }

}  // namespace gert
