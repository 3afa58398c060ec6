/* Chooses the instruction set. */
#include "loops.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

static const struct loops *choices[3], *current;
static int choice_count;

__attribute__((constructor)) static void detect(void)
{
    choices[choice_count++] = &portable_loops;
#if defined(__x86_64__)
    /* Older versions of clang have no name for F16C in __builtin_cpu_supports. */
    unsigned a, b, c, d;
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2") && __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C))
        choices[choice_count++] = &avx2_loops;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("bmi2"))
        choices[choice_count++] = &avx512_loops;
#elif defined(__aarch64__)
    choices[choice_count++] = &neon_loops;
#endif
    current = choices[choice_count - 1];
}

const struct loops *current_loops(void) { return current; }

/* Without the instruction, each fused multiply-add is a long call. */
bool has_fast_products(void) { return choice_count > 1; }

const char *use_instruction_set(int choice)
{
    if (choice < 0 || choice >= choice_count)
        return NULL;
    current = choices[choice];
    return current->name;
}
