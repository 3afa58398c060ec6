#pragma once

#include <cstdint>

struct HalveTiling {
    uint32_t total, per_block;
};
