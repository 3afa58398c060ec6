/* The program's floating-point modes and flags, set aside while the emulator computes. */
#ifndef ACLNN_EMU_FLOAT_MODES_H
#define ACLNN_EMU_FLOAT_MODES_H

#ifdef __x86_64__
#include <xmmintrin.h>

/* fegetenv and fesetenv cost ten times as much, for the sake of the x87 unit's flags. */
typedef struct {
    unsigned sse;
    unsigned short x87;
} float_modes;

static inline void set_float_modes(const float_modes *modes)
{
    _mm_setcsr(modes->sse);
    __asm__ volatile("fldcw %0" : : "m"(modes->x87));
}

static inline void use_default_float_modes(float_modes *saved)
{
    saved->sse = _mm_getcsr();
    __asm__ volatile("fnstcw %0" : "=m"(saved->x87));
    set_float_modes(&(float_modes){0x1F80, 0x037F});
}

static inline void restore_float_modes(const float_modes *saved)
{
    if ((saved->x87 & 0x3F) != 0x3F) {
        __asm__ volatile("fnclex"); /* a flag of ours would trap once the program unmasks it */
    }
    set_float_modes(saved);
}

#else
#include <fenv.h>

typedef fenv_t float_modes;

static inline void use_default_float_modes(float_modes *saved)
{
    fegetenv(saved);
    fesetenv(FE_DFL_ENV);
}

static inline void restore_float_modes(const float_modes *saved)
{
    fesetenv(saved);
}
#endif

#endif
