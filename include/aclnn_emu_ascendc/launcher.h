/* What `kernel<<<blocks, nullptr, stream>>>(arguments)` is rewritten to. */
#pragma once

#include "calls.h"
#include "kernel/language.h"

namespace aclnn_emu_ascendc {

/* Copies of the arguments, which the emulator in turn copies as bytes. */
template <class... Values> struct Pack {
    template <class Body, class... Earlier> void Apply(Body &body, Earlier &...earlier)
    {
        body(earlier...);
    }
    void ListPointers(const void *, uint64_t *&) const {}
};

template <class First, class... Rest> struct Pack<First, Rest...> {
    Pack(const First &value, const Rest &...others) : first(value), rest{others...} {}

    template <class Body, class... Earlier> void Apply(Body &body, Earlier &...earlier)
    {
        rest.Apply(body, earlier..., first);
    }
    void ListPointers(const void *start, uint64_t *&offsets) const
    {
        if (std::is_pointer_v<First>) {
            *offsets++ = reinterpret_cast<const char *>(&first) - static_cast<const char *>(start);
        }
        rest.ListPointers(start, offsets);
    }

    First first;
    Pack<Rest...> rest;
};

template <class Body> struct Launcher {
    template <class... Values> struct Call {
        Body body;
        Pack<Values...> values;

        static void Enter(const ac_engine *given, void *arguments)
        {
            engine = given;
            Call call = *static_cast<Call *>(arguments);
            call.values.Apply(call.body);
        }
    };

    template <class... Values> uint32_t operator()(Values... values) const
    {
        Call<Values...> call = {body, {values...}};
        uint64_t pointers[sizeof...(Values) + 1], *end = pointers;
        call.values.ListPointers(&call, end);
        return aclnn_emu_private_LaunchKernel(name, blocks, stream,
                                              reinterpret_cast<void *>(call.Enter), &call,
                                              sizeof call, pointers, end - pointers);
    }

    const char *name;
    Body body;
    uint32_t blocks;
    void *stream;
};

template <class Body, class Unused = std::nullptr_t>
Launcher<Body> Launch(const char *name, Body body, uint32_t blocks, Unused = {},
                      void *stream = nullptr)
{
    return {name, body, blocks, stream};
}

/* The arguments of a kernel in a binary lie as the fields of a structure would. */
template <class T> T Take(const char *arguments, size_t &offset)
{
    offset = (offset + alignof(T) - 1) / alignof(T) * alignof(T) + sizeof(T);
    return *reinterpret_cast<const T *>(arguments + offset - sizeof(T));
}

template <auto kernel, class... Parameters> ac_kernel Describe(void (*)(Parameters...))
{
    static const ac_kernel::ac_parameter parameters[] = {
        {sizeof(Parameters), alignof(Parameters), std::is_pointer_v<Parameters>}..., {}};
    ac_entry enter = [](const ac_engine *given, [[maybe_unused]] void *arguments) {
        [[maybe_unused]] size_t offset = 0;
        auto body = kernel;
        engine = given;
        Pack<Parameters...>{Take<Parameters>(static_cast<char *>(arguments), offset)...}.Apply(
            body);
    };
    return {enter, sizeof...(Parameters), parameters};
}

}  // namespace aclnn_emu_ascendc

#define ACLRT_LAUNCH_KERNEL(name) aclrtlaunch_##name
