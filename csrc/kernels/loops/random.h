/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC 2011), and the way from its words to values. */

/* Independent vectors in flight: a round is one long chain of dependent instructions. */
enum { PHILOX_WAYS = 3, PHILOX_ROUNDS = 10 };
_Static_assert(PHILOX_TILE % (PHILOX_WAYS * LANES) == 0, "a tile holds whole steps");

INLINE void philox_round(u32v x[4], const u32v key[2])
{
    u32v high0, low0, high2, low2;
    multiply_wide(x[0], 0xD2511F53, &high0, &low0);
    multiply_wide(x[2], 0xCD9E8D57, &high2, &low2);
    x[0] = high2 ^ (x[1] ^ key[0]);
    x[1] = low2;
    x[2] = high0 ^ (x[3] ^ key[1]);
    x[3] = low0;
}

INLINE void philox_stepping(uint64_t seed, const uint32_t counter[4], int stepping, int64_t count,
                            struct philox_tile *restrict out)
{
    u32v keys[PHILOX_ROUNDS][2], next[4];
    for (uint32_t round = 0; round < PHILOX_ROUNDS; round++) {
        keys[round][0] = splat_bits((uint32_t)seed + round * 0x9E3779B9);
        keys[round][1] = splat_bits((uint32_t)(seed >> 32) + round * 0xBB67AE85);
    }
    for (int word = 0; word < 4; word++)
        next[word] = splat_bits(counter[word]);
    next[stepping] += lane_numbers();

    for (int64_t at = 0; at < count; at += PHILOX_WAYS * LANES) {
        u32v x[PHILOX_WAYS][4];
        for (int way = 0; way < PHILOX_WAYS; way++, next[stepping] += LANES)
            for (int word = 0; word < 4; word++)
                x[way][word] = next[word];
#pragma GCC unroll 10
        for (int round = 0; round < PHILOX_ROUNDS; round++)
            for (int way = 0; way < PHILOX_WAYS; way++)
                philox_round(x[way], keys[round]);
        for (int way = 0; way < PHILOX_WAYS; way++)
            for (int word = 0; word < 4; word++)
                STORE(u32v, &out->words[word][at + way * LANES], x[way][word]);
    }
}

static void philox(uint64_t seed, const uint32_t counter[4], int stepping, int64_t count,
                   struct philox_tile *out)
{
    if (stepping == 0)
        philox_stepping(seed, counter, 0, count, out);
    else
        philox_stepping(seed, counter, 2, count, out);
}

static void interleave(const struct philox_tile *restrict tile, uint32_t *restrict out)
{
    for (int block = 0; block < PHILOX_TILE; block++)
        for (int word = 0; word < 4; word++)
            out[4 * block + word] = tile->words[word][block];
}

INLINE f32v curand_value(enum dtype dtype, struct distribution how, u32v word)
{
    f32v unit = from_unsigned(word) * 0x1p-32f + 0x1p-33f;
    f32v value = fused_multiply_add(unit, splat(how.span), splat(how.from));
    return (f32v)choose(round_floats(dtype, value) == how.to, (u32v)splat(how.from), (u32v)value);
}

INLINE f32v low_bits_value(enum dtype dtype, struct distribution how, u32v word)
{
    uint32_t steps = 1u << (dtype == DT_FLOAT ? 23 : dtype == DT_FLOAT16 ? 10 : 7);
    f32v unit = __builtin_convertvector((i32v)(word & (steps - 1)), f32v) * (1.0f / (float)steps);
    f32v product = unit * how.span;
    return (how.round_product ? round_floats(dtype, product) : product) + how.from;
}

INLINE void distribute_as(enum dtype dtype, struct distribution how, const uint32_t *words,
                          int64_t count, char *out)
{
    int size = float_size(dtype);
    FOR_EACH_VECTOR(count, {
        /* The next tile's place, which can arrive while its words are being made. */
        __builtin_prefetch((const void *)((uintptr_t)out + (at + count) * size), 1);
        u32v word = load_words(words + at, 4, lanes);
        f32v value = how.curand ? curand_value(dtype, how, word) : low_bits_value(dtype, how, word);
        store_floats(dtype, out + at * size, size, lanes, value);
    });
}

static void distribute(const struct distribution *how, const uint32_t *words, int64_t count,
                       char *out)
{
    if (how->generated == DT_FLOAT16)
        distribute_as(DT_FLOAT16, *how, words, count, out);
    else if (how->generated == DT_BF16)
        distribute_as(DT_BF16, *how, words, count, out);
    else
        distribute_as(DT_FLOAT, *how, words, count, out);
}
