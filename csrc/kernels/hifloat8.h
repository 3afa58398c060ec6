/* HIFLOAT8 has 3 to 0 bits of mantissa, by exponent, and rounds ties away from zero. The sign, the
   exponent and four bits of a float's mantissa therefore decide its code, which a table holds. */
#pragma once
#include <stdint.h>

#define HIFLOAT8_LARGEST 0x1p15f
#define HIFLOAT8_NEGLIGIBLE 0x1p-24f /* rounds to zero, as does all below it */

enum {
    HIFLOAT8_IGNORED_BITS = 23 - 4,
    HIFLOAT8_FIRST_KEY = (127 - 24) << 4, /* the deciding bits of HIFLOAT8_NEGLIGIBLE */
    HIFLOAT8_NEGATIVE = 1 << 10           /* where the codes of negative values start */
};

extern uint8_t hifloat8_codes[2 * HIFLOAT8_NEGATIVE];
