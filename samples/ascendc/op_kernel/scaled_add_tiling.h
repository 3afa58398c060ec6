// What tiling, on the host, tells the kernel.
#pragma once

#include <cstdint>

struct ScaledAddTiling {
    uint32_t total;     // elements in all
    uint32_t per_block; // each block's share; the last block may get fewer
    uint32_t per_tile;  // how many of them fit in a buffer
    float alpha;
};
