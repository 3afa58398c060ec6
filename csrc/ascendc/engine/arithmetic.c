/* The mathematics of each element. A float is computed as a double, and rounded when stored. */
#include "internal.h"

#include <math.h>

/* In the order of enum ac_operation, from AC_EXP on. */
static double (*const FUNCTIONS[])(double) = {
    exp, log, log2, log10, sqrt, erf,  erfc, lgamma, floor, ceil,  rint,  trunc,
    sin, cos, tan,  asin,  acos, atan, sinh, cosh,   tanh,  asinh, acosh, atanh};

#define EACH(operation, result) \
    case operation: \
        for (int i = 0; i < count; ++i) { \
            x[i] = (result); \
        } \
        return true

/* The library builds it from vector calls, each of which rounds to the tensor's type. */
static double one_plus_exp(int type, double x)
{
    return rounded(type, 1 + rounded(type, exp(x)));
}

static bool compute_reals(int operation, int type, double *restrict x, const double *y,
                          const double *z, int count)
{
    switch (operation) {
        EACH(AC_ADD, x[i] + y[i]);
        EACH(AC_SUB, x[i] - y[i]);
        EACH(AC_MUL, x[i] * y[i]);
        EACH(AC_DIV, x[i] / y[i]);
        EACH(AC_MAX, x[i] > y[i] || isnan(x[i]) ? x[i] : y[i]);
        EACH(AC_MIN, x[i] < y[i] || isnan(x[i]) ? x[i] : y[i]);
        EACH(AC_MUL_ADD, x[i] * y[i] + z[i]);
        EACH(AC_ABS, fabs(x[i]));
        EACH(AC_RELU, x[i] <= 0 ? 0 : x[i]);
        EACH(AC_LEAKY_RELU, x[i] < 0 ? x[i] * y[i] : x[i]);
        EACH(AC_SIGN, (x[i] > 0) - (x[i] < 0));
        EACH(AC_POWER, pow(x[i], y[i]));
        EACH(AC_FMOD, fmod(x[i], y[i]));
        EACH(AC_SIGMOID, 1 / one_plus_exp(type, -x[i]));
        EACH(AC_SILU, x[i] / one_plus_exp(type, -x[i]));
        EACH(AC_RECIPROCAL, 1 / x[i]);
        EACH(AC_RSQRT, 1 / sqrt(x[i]));
        EACH(AC_FRAC, x[i] - trunc(x[i]));
        EACH(AC_GELU, x[i] / (1 + exp(-sqrt(8 / M_PI) * (x[i] + 0.044715 * x[i] * x[i] * x[i]))));
        EACH(AC_SWISH, x[i] / (1 + exp(-y[i] * x[i])));
        EACH(AC_EXP ... AC_ATANH, FUNCTIONS[operation - AC_EXP](x[i]));
    }
    return false;
}

static uint64_t integer_power(int64_t base, int64_t exponent)
{
    uint64_t result = exponent >= 0 || base == 1 || base == -1, factor = base;
    for (uint64_t rest = exponent < 0 ? exponent & 1 : exponent; rest;
         rest /= 2, factor *= factor) {
        result *= rest % 2 ? factor : 1;
    }
    return result;
}

static uint64_t shifted_right(uint64_t x, uint64_t places, bool is_signed, bool rounds)
{
    uint64_t sign = is_signed && (int64_t)x < 0 ? UINT64_MAX : 0;
    uint64_t carry = rounds && is_signed && places ? x >> MIN(places - 1, 63) & 1 : 0;
    return (places < 64 ? ((x ^ sign) >> places) ^ sign : sign) + carry;
}

static uint64_t quotient(uint64_t x, uint64_t y, bool is_signed)
{
    if (!y || !is_signed) {
        return y ? x / y : UINT64_MAX;
    }
    return y == UINT64_MAX ? -x : (uint64_t)((int64_t)x / (int64_t)y);
}

/* Unsigned arithmetic wraps, as the vector unit's does. */
static bool compute_integers(const struct ac_vector *call, int type, uint64_t *restrict x,
                             const uint64_t *y, const uint64_t *z, int count)
{
    bool is_signed = type != unsigned_type(width_of(type));
    uint64_t bias = (uint64_t)is_signed << 63; /* makes the order of the bits that of the values */
    switch (call->operation) {
        EACH(AC_AND, x[i] & y[i]);
        EACH(AC_OR, x[i] | y[i]);
        EACH(AC_NOT, ~x[i]);
        EACH(AC_ADD, x[i] + y[i]);
        EACH(AC_SUB, x[i] - y[i]);
        EACH(AC_MUL, x[i] * y[i]);
        EACH(AC_DIV, quotient(x[i], y[i], is_signed));
        EACH(AC_MAX, (x[i] ^ bias) > (y[i] ^ bias) ? x[i] : y[i]);
        EACH(AC_MIN, (x[i] ^ bias) < (y[i] ^ bias) ? x[i] : y[i]);
        EACH(AC_MUL_ADD, x[i] * y[i] + z[i]);
        EACH(AC_ABS, x[i] & bias ? -x[i] : x[i]);
        EACH(AC_RELU, x[i] & bias ? 0 : x[i]);
        EACH(AC_SIGN, x[i] & bias ? UINT64_MAX : x[i] != 0);
        EACH(AC_POWER, integer_power(x[i], y[i]));
        EACH(AC_SHIFT_LEFT, y[i] < 64 ? x[i] << y[i] : 0);
        EACH(AC_SHIFT_RIGHT, shifted_right(x[i], y[i], is_signed, call->mode));
    }
    return false;
}

void compute(const struct ac_vector *call, int type, union lanes *operands, int count)
{
    union lanes *x = operands, *y = x + 1, *z = x + 2;
    bool is_done = is_real(type)
                       ? compute_reals(call->operation, type, x->real, y->real, z->real, count)
                       : compute_integers(call, type, (uint64_t *)x->integer,
                                          (uint64_t *)y->integer, (uint64_t *)z->integer, count);
    if (!is_done) {
        fail("emulator.unsupported", call->name, "is not implemented for %s",
             is_real(type) ? "floats" : "integers");
    }
}
