/* Tiling data in the older style: macros define a class on the host, from which the emulator
 * writes a plain structure for the kernel. Fields have their natural alignment. */
#pragma once

#include "contexts.h"

namespace optiling {

/* Tilings get these names through the vendor's header, and rely on it. */
using std::map, std::string, std::vector;

class TilingDef {
public:
    struct Field {
        std::string type, name;
        size_t count;                      /* of an array; otherwise 0 */
        size_t in_object, offset, size;    /* where it is here, and where in the structure */
        std::shared_ptr<TilingDef> nested; /* a specimen of its class, if it is a structure */
    };

    explicit TilingDef(const char *name) : class_name(name) {}

    size_t GetDataSize() const { return RoundUp(end_, 8); }
    void SaveToBuffer(void *buffer, size_t capacity) const;

    const char *class_name;
    std::vector<Field> declared_fields;

protected:
    template <class T> bool Declare(const char *name, const T *member, size_t count)
    {
        Field field = {
            "",
            name,
            count,
            size_t(reinterpret_cast<const char *>(member) - reinterpret_cast<const char *>(this)),
            0,
            0,
            nullptr};
        if constexpr (std::is_base_of_v<TilingDef, T>) {
            field.nested = std::make_shared<T>();
            field.type = member->class_name;
            return Place(field, member->GetDataSize(), 8);
        } else {
            field.type = std::is_same_v<T, bool>       ? "bool"
                         : std::is_floating_point_v<T> ? (sizeof(T) == 4 ? "float" : "double")
                                                       : (std::is_signed_v<T> ? "int" : "uint") +
                                                             std::to_string(8 * sizeof(T)) + "_t";
            return Place(field, sizeof(T) * (count ? count : 1), sizeof(T));
        }
    }

private:
    static size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }
    bool Place(Field field, size_t size, size_t alignment);

    size_t end_ = 0;
};

/* `user` is an operator's type, or that with `_KEY` for one tiling key. */
bool RegisterTilingClass(const char *user, const TilingDef &specimen);

}  // namespace optiling

#define BEGIN_TILING_DATA_DEF(Name) \
    class Name : public ::optiling::TilingDef { \
    public: \
        Name() : TilingDef(#Name) {}

#define TILING_DATA_FIELD_DEF(Type, name) \
    Type name = {}; \
    void set_##name(Type value) { this->name = value; } \
    Type get_##name() const { return this->name; } \
    bool name##_is_declared = Declare(#name, &this->name, 0);

#define TILING_DATA_FIELD_DEF_ARR(Type, count, name) \
    Type name[count] = {}; \
    void set_##name(const Type *values) { std::memmove(this->name, values, sizeof this->name); } \
    Type *get_##name() { return this->name; } \
    bool name##_is_declared = Declare(#name, this->name, count);

#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) \
    Type name; \
    bool name##_is_declared = Declare(#name, &this->name, 0);

#define END_TILING_DATA_DEF };

#define REGISTER_TILING_DATA_CLASS(user, Name) \
    static const bool user##_##Name##_is_registered = \
        ::optiling::RegisterTilingClass(#user, Name());
