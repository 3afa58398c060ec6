/* What is built on e^x, in one pass over dense FLOAT. NumPy needs several, and its e^x is slow. */

/* Within about one unit in the last place. */
INLINE f32v exponential(f32v x)
{
    static const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
    const f32v rounder = splat(0x1.8p23f);
    i32v is_zero = x < -104.0f;
    x = (f32v)(choose(x > 89.0f, (u32v)splat(89), (u32v)x) & ~(u32v)is_zero);
    /* x = n ln 2 + rest */
    f32v shifted = fused_multiply_add(x, splat(0x1.715476p0f), rounder), n = shifted - rounder;
    f32v rest = fused_multiply_add(n, splat(-0x1.62e4p-1f), x), series = splat(1.0f / 5040);
    rest = fused_multiply_add(n, splat(-0x1.7f7d1cp-20f), rest);
#pragma GCC unroll 7
    for (int term = 0; term < 7; term++)
        series = fused_multiply_add(series, rest, splat(terms[term]));
    /* Two factors, since 2^n itself may be subnormal or too large. */
    u32v power = (u32v)shifted - (u32v)rounder, half = (u32v)((i32v)power >> 1);
    f32v result = series * (f32v)((half + 127) << 23) * (f32v)((power - half + 127) << 23);
    return (f32v)((u32v)result & ~(u32v)is_zero);
}

static void gate(const char *in, const char *exponents, int64_t count, char *out)
{
    FOR_EACH_VECTOR(count, {
        f32v x = load_floats(DT_FLOAT, in + 4 * at, 4, lanes);
        f32v exponent = exponents ? load_floats(DT_FLOAT, exponents + 4 * at, 4, lanes) : -x;
        store_floats(DT_FLOAT, out + 4 * at, 4, lanes, plain_nan(x / (1 + exponential(exponent))));
    });
}

INLINE i32v first_lanes(int64_t count) { return (i32v)lane_numbers() < (int32_t)count; }

/* It passes over NaN. */
INLINE float largest_of(const char *in, int64_t count)
{
    f32v most = splat(-__builtin_inff());
    FOR_EACH_VECTOR(count, {
        f32v x = load_floats(DT_FLOAT, in + 4 * at, 4, lanes);
        most = (f32v)choose((x > most) & first_lanes(lanes), (u32v)x, (u32v)most);
    });
    float largest = most[0];
    for (int lane = 1; lane < LANES; lane++)
        largest = most[lane] > largest ? most[lane] : largest;
    return largest;
}

/* Returns their sum. It adds by chunks, so that every instruction set does so in the same order. */
INLINE float store_exponentials(const char *in, float shift, int64_t count, char *out)
{
    f32v sums[CHUNK_VECTORS] = {0};
    FOR_EACH_VECTOR(count, {
        f32v y = exponential(load_floats(DT_FLOAT, in + 4 * at, 4, lanes) - shift);
        sums[at / LANES % CHUNK_VECTORS] += (f32v)((u32v)y & (u32v)first_lanes(lanes));
        store_floats(DT_FLOAT, out + 4 * at, 4, lanes, y);
    });
    float total;
    store_total(false, sums, (char *)&total);
    return total;
}

static void softmax(const char *in, int64_t count, char *out)
{
    enum { SPAN = 1024 }; /* a longer sum in FLOAT would lose digits */
    float largest = largest_of(in, count);
    double total = 0;
    for (int64_t at = 0; at < count; at += SPAN)
        total += store_exponentials(in + 4 * at, largest, min64(SPAN, count - at), out + 4 * at);
    float factor = (float)(1 / total);
    FOR_EACH_VECTOR(count, {
        f32v y = load_floats(DT_FLOAT, out + 4 * at, 4, lanes) * factor;
        store_floats(DT_FLOAT, out + 4 * at, 4, lanes, plain_nan(y));
    });
}
