/* NEON, which every 64-bit Arm CPU has. */
#if defined(__aarch64__)
#include <arm_neon.h>

#define LANES 4
#include "../loops/types.h"

INLINE void multiply_wide(u32v a, uint32_t b, u32v *high, u32v *low)
{
    uint32x4_t first = vreinterpretq_u32_u64(vmull_n_u32(vget_low_u32(a), b));
    uint32x4_t second = vreinterpretq_u32_u64(vmull_high_n_u32(a, b));
    *high = vuzp2q_u32(first, second);
    *low = vuzp1q_u32(first, second);
}

INLINE f32v fused_multiply_add(f32v a, f32v b, f32v c) { return vfmaq_f32(c, a, b); }
INLINE f32v lesser(f32v a, f32v b) { return vminq_f32(a, b); }
INLINE f32v greater(f32v a, f32v b) { return vmaxq_f32(a, b); }
INLINE f32v from_unsigned(u32v x) { return vcvtq_f32_u32(x); }
INLINE f32v from_float16(u16v bits) { return vcvt_f32_f16(vreinterpret_f16_u16(bits)); }
INLINE u16v to_float16(f32v x) { return vreinterpret_u16_f16(vcvt_f16_f32(x)); }
INLINE u32v widen(u16v x) { return vmovl_u16(x); }
INLINE u16v narrow(u32v x) { return vmovn_u32(x); }
INLINE u32v spread_words(const void *in) { return splat_bits(LOAD(uint16_t, in)); }

INLINE i32v widen_bytes(const void *in)
{
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(LOAD(uint32_t, in)))));
}

INLINE void store_low_bytes(void *out, u32v x)
{
    uint8x8_t packed = vmovn_u16(vcombine_u16(narrow(x), narrow(x)));
    STORE(uint32_t, out, vget_lane_u32(vreinterpret_u32_u8(packed), 0));
}

INLINE int store_kept(int64_t *out, i64v wanted, i64v x)
{
    vst1q_s64(out, vbslq_s64(vcltzq_s64(wanted), x, vdupq_laneq_s64(x, 1)));
    return (int)vaddvq_u64(vshrq_n_u64((uint64x2_t)wanted, 63));
}

#include "../loops/all.h"

const struct loops neon_loops = LOOPS("neon");
#endif
