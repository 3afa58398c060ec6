/* What tiling hands to SoftMax. A card also keeps there how it splits the rows; here only the shape
 * counts. */
#pragma once

#include <cstdint>

namespace AscendC::tiling {

struct alignas(8) SoftMaxTiling {
    uint32_t srcM = 0, srcK = 0;
};

}  // namespace AscendC::tiling
