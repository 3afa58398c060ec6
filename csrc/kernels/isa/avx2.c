/* AVX2 with FMA, F16C and BMI2. The pragmas keep these instructions out of every other file. */
#if defined(__x86_64__)
#include <immintrin.h>

#include "../loops.h"

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c,bmi2"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c,bmi2")
#endif

#define LANES 8
#include "../loops/types.h"

INLINE void multiply_wide(u32v a, uint32_t b, u32v *high, u32v *low)
{
    __m256i x = (__m256i)a, factor = (__m256i)splat_bits(b);
    __m256 first = (__m256)_mm256_mul_epu32(_mm256_unpacklo_epi32(x, x), factor);
    __m256 second = (__m256)_mm256_mul_epu32(_mm256_unpackhi_epi32(x, x), factor);
    *high = (u32v)_mm256_shuffle_ps(first, second, _MM_SHUFFLE(3, 1, 3, 1));
    *low = (u32v)_mm256_shuffle_ps(first, second, _MM_SHUFFLE(2, 0, 2, 0));
}

INLINE f32v fused_multiply_add(f32v a, f32v b, f32v c) { return _mm256_fmadd_ps(a, b, c); }
INLINE f32v lesser(f32v a, f32v b) { return _mm256_min_ps(a, b); }
INLINE f32v greater(f32v a, f32v b) { return _mm256_max_ps(a, b); }
INLINE f32v from_float16(u16v bits) { return _mm256_cvtph_ps((__m128i)bits); }
INLINE u16v to_float16(f32v x) { return (u16v)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }
INLINE u32v widen(u16v x) { return (u32v)_mm256_cvtepu16_epi32((__m128i)x); }
INLINE i32v widen_bytes(const void *in) { return (i32v)_mm256_cvtepi8_epi32(_mm_loadu_si64(in)); }
INLINE u32v spread_words(const void *in) { return splat_bits(LOAD(uint32_t, in)); }

INLINE f32v from_unsigned(u32v x)
{
    /* Both halves convert exactly, so the sum is rounded only once. */
    return fused_multiply_add(__builtin_convertvector((i32v)(x >> 16), f32v), splat(0x1p16f),
                              __builtin_convertvector((i32v)(x & 0xFFFF), f32v));
}

INLINE u16v narrow(u32v x)
{
    return (u16v)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)x),
                                  _mm256_extracti128_si256((__m256i)x, 1));
}

INLINE void store_low_bytes(void *out, u32v x)
{
    __m256i packed = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
    packed = _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 0, 0, 0, 0, 0, 0));
    STORE(int64_t, out, packed[0]);
}

INLINE int store_kept(int64_t *out, i64v wanted, i64v x)
{
    /* By the set of wanted lanes: a byte for each 32-bit word to take, the first lowest. */
    static const uint64_t orders[16] = {
        0,          0x0100,         0x0302,         0x03020100,        0x0504,     0x05040100,
        0x05040302, 0x050403020100, 0x0706,         0x07060100,        0x07060302, 0x070603020100,
        0x07060504, 0x070605040100, 0x070605040302, 0x0706050403020100};
    int lanes = _mm256_movemask_pd((__m256d)wanted);
    __m256i order = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)orders[lanes]));
    STORE(__m256i, out, _mm256_permutevar8x32_epi32((__m256i)x, order));
    return __builtin_popcount((unsigned)lanes);
}

#include "../loops/all.h"

const struct loops avx2_loops = LOOPS("avx2");

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
