/* Loading, rounding and storing FLOAT, FLOAT16 and BF16. Lanes from `count` on touch no memory. */

INLINE u32v load_words(const void *in, int64_t stride, int64_t count)
{
    u32v words = {0};
    if (count == LANES && stride == 4)
        return LOAD(u32v, in);
    for (int64_t i = 0; i < count; i++)
        words[i] = LOAD(uint32_t, (const char *)in + i * stride);
    return words;
}

INLINE int float_size(enum dtype dtype) { return dtype == DT_FLOAT16 || dtype == DT_BF16 ? 2 : 4; }

INLINE f32v load_floats(enum dtype dtype, const void *in, int64_t stride, int64_t count)
{
    if (dtype == DT_FLOAT)
        return (f32v)load_words(in, stride, count);
    u16v bits = {0};
    if (count == LANES && stride == 2)
        bits = LOAD(u16v, in);
    else
        for (int64_t i = 0; i < count; i++)
            bits[i] = LOAD(uint16_t, (const char *)in + i * stride);
    return dtype == DT_FLOAT16 ? from_float16(bits) : (f32v)(widen(bits) << 16);
}

/* Drops the low `dropped` bits, rounding to nearest even. */
INLINE u32v shift_rounding(u32v bits, int dropped)
{
    return (bits + ((1u << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped;
}

INLINE f32v round_floats(enum dtype dtype, f32v x)
{
    if (dtype == DT_FLOAT16)
        return from_float16(to_float16(x));
    return dtype == DT_BF16 ? (f32v)(shift_rounding((u32v)x, 16) << 16) : x;
}

INLINE void store_floats(enum dtype dtype, void *out, int64_t stride, int64_t count, f32v x)
{
    if (dtype == DT_FLOAT) {
        if (count == LANES && stride == 4)
            STORE(f32v, out, x);
        else
            for (int64_t i = 0; i < count; i++)
                STORE(float, (char *)out + i * stride, x[i]);
        return;
    }
    u16v bits = dtype == DT_FLOAT16 ? to_float16(x) : narrow(shift_rounding((u32v)x, 16));
    if (count == LANES && stride == 2)
        STORE(u16v, out, bits);
    else
        for (int64_t i = 0; i < count; i++)
            STORE(uint16_t, (char *)out + i * stride, bits[i]);
}

/* Runs the statement for each vector of `count` elements, with `at` its first element and `lanes`
   its length. The statement is compiled twice, so that `lanes` is a constant in the main loop. */
#define FOR_EACH_VECTOR(count, ...)                                                                \
    do {                                                                                           \
        int64_t at = 0;                                                                            \
        for (const int64_t lanes = LANES; at + lanes <= (count); at += lanes) {                    \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        const int64_t lanes = (count) % LANES;                                                     \
        if (lanes > 0) {                                                                           \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* Rounding would carry some NaNs' payloads into the sign, and drop others. */
INLINE f32v without_payload(f32v x)
{
    return (f32v)choose(x == x, (u32v)x, ((u32v)x & 0x80000000u) | 0x7FC00000u);
}

INLINE void recode_as(enum dtype from, enum dtype to, const char *in, int64_t count, char *out)
{
    int taken = float_size(from), given = float_size(to);
    FOR_EACH_VECTOR(count, {
        f32v x = load_floats(from, in + taken * at, taken, lanes);
        store_floats(to, out + given * at, given, lanes, to == DT_BF16 ? without_payload(x) : x);
    });
}

static void recode(enum dtype from, enum dtype to, const char *in, int64_t count, char *out)
{
    if (from == DT_FLOAT16)
        recode_as(DT_FLOAT16, DT_FLOAT, in, count, out);
    else if (from == DT_BF16)
        recode_as(DT_BF16, DT_FLOAT, in, count, out);
    else if (to == DT_FLOAT16)
        recode_as(DT_FLOAT, DT_FLOAT16, in, count, out);
    else
        recode_as(DT_FLOAT, DT_BF16, in, count, out);
}
