#include "hifloat8.h"

#include <stdlib.h>

static int mantissa_bits(int exponent)
{
    int distance = abs(exponent);
    return distance <= 3 ? 3 : distance <= 7 ? 2 : distance <= 15 ? 1 : 0;
}

/* The code of 2^exponent. Codes come in blocks, with the positive exponents first in each. */
static int code_of_power(int exponent)
{
    int distance = abs(exponent), negative = exponent < 0;
    if (distance > 15)
        return exponent + 23;
    if (distance > 7)
        return 0x60 + 0x10 * negative + 2 * (distance - 8);
    if (distance > 3)
        return 0x40 + 0x10 * negative + 4 * (distance - 4);
    if (distance > 1)
        return 0x20 + 0x10 * negative + 8 * (distance - 2);
    return 0x08 + 8 * (distance + negative);
}

/* Of (1 + sixteenths / 16) * 2^exponent. */
static int code_of(int exponent, int sixteenths)
{
    if (exponent < -22)
        return exponent == -23;
    int bits = mantissa_bits(exponent), mantissa = (sixteenths + (8 >> bits)) >> (4 - bits);
    return mantissa >> bits ? code_of_power(exponent + 1) : code_of_power(exponent) + mantissa;
}

uint8_t hifloat8_codes[2 * HIFLOAT8_NEGATIVE];

__attribute__((constructor)) static void fill_codes(void)
{
    for (int key = 0; key <= (24 + 15) * 16; key++) {
        int code = code_of(key / 16 - 24, key % 16);
        hifloat8_codes[key] = (uint8_t)code;
        /* There is no negative zero: its code means NaN. */
        hifloat8_codes[HIFLOAT8_NEGATIVE + key] = (uint8_t)(code ? code | 0x80 : 0);
    }
}
