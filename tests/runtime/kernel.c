/* What ascendc_fatbin_library makes of `void fill(int *out, int value)`, without its long build. */
#include <stdint.h>

struct arguments {
    int *out;
    int value;
};

static void fill(const void *engine, struct arguments *given)
{
    (void)engine;
    *given->out = given->value;
}

static const uint64_t parameters[][3] = {{8, 8, 1}, {4, 4, 0}};

const struct {
    void (*entry)(const void *, struct arguments *);
    uint64_t count;
    const void *parameters;
} aclnn_emu_kernel_fill = {fill, 2, parameters};
