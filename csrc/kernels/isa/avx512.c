/* AVX-512 F, BW, DQ and VL. The pragmas keep these instructions out of every other file. */
#if defined(__x86_64__)
#include <immintrin.h>

#include "../loops.h"

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,bmi2"))),   \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl,bmi2")
#endif

#define LANES 16
#include "../loops/types.h"

INLINE void multiply_wide(u32v a, uint32_t b, u32v *high, u32v *low)
{
    __m512i factor = (__m512i)splat_bits(b);
    __m512i even = _mm512_mul_epu32((__m512i)a, factor);
    __m512i odd = _mm512_mul_epu32(_mm512_srli_epi64((__m512i)a, 32), factor);
    *high = (u32v)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_CDAB);
    *low = (u32v)_mm512_mask_shuffle_epi32(even, 0xAAAA, odd, _MM_PERM_CDAB);
}

INLINE f32v fused_multiply_add(f32v a, f32v b, f32v c) { return _mm512_fmadd_ps(a, b, c); }
INLINE f32v lesser(f32v a, f32v b) { return _mm512_min_ps(a, b); }
INLINE f32v greater(f32v a, f32v b) { return _mm512_max_ps(a, b); }
INLINE f32v from_unsigned(u32v x) { return _mm512_cvtepu32_ps((__m512i)x); }
INLINE f32v from_float16(u16v bits) { return _mm512_cvtph_ps((__m256i)bits); }
INLINE u16v to_float16(f32v x)
{
    return (u16v)_mm512_maskz_cvtps_ph(0xFFFF, x, _MM_FROUND_TO_NEAREST_INT);
}
INLINE u32v widen(u16v x) { return (u32v)_mm512_cvtepu16_epi32((__m256i)x); }
INLINE i32v widen_bytes(const void *in) { return (i32v)_mm512_cvtepi8_epi32(LOAD(__m128i, in)); }
INLINE u16v narrow(u32v x) { return (u16v)_mm512_cvtepi32_epi16((__m512i)x); }
INLINE void store_low_bytes(void *out, u32v x)
{
    STORE(__m128i, out, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE u32v spread_words(const void *in)
{
    __m512i pairs = _mm512_set1_epi64(LOAD(int64_t, in));
    return (u32v)_mm512_permutexvar_epi32((__m512i)(lane_numbers() / 8), pairs);
}

INLINE int store_kept(int64_t *out, i64v wanted, i64v x)
{
    __mmask8 lanes = _mm512_movepi64_mask((__m512i)wanted);
    STORE(__m512i, out, _mm512_maskz_compress_epi64(lanes, (__m512i)x));
    return __builtin_popcount(lanes);
}

#include "../loops/all.h"

const struct loops avx512_loops = LOOPS("avx512");

#if defined(__clang__)
#pragma clang attribute pop
#endif
#endif
