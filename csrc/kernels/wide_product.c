/* Many rows times a weight, on AVX-512's dot products. Those multiply words of 2 BF16 or 4 INT8.

   A worker copies a panel of the weight, with the words of its columns side by side, and then runs
   down the rows of the left operand where they lie. */
#include "loops.h"
#include "parallel.h"
#include "weights.h"

#if defined(__x86_64__) && (__GNUC__ >= 11 || __clang_major__ >= 12)
#include <immintrin.h>
#include <stdatomic.h>

bool has_wide_product(enum dtype dtype)
{
    return current_loops() == &avx512_loops &&
           (dtype == DT_INT8 ? __builtin_cpu_supports("avx512vnni")
                             : dtype == DT_BF16 && __builtin_cpu_supports("avx512bf16"));
}

#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni,avx512bf16")))
#define EACH(index, count) _Pragma("GCC unroll 8") for (int index = 0; index < (count); index++)

typedef float f32v __attribute__((vector_size(64)));
typedef int32_t i32v __attribute__((vector_size(64)));

enum { ROWS = 6, VECTORS = 4, WIDTH = VECTORS * CHUNK, WORDS = PANEL_BYTES / (4 * WIDTH) };
enum { PART = 128 * ROWS };

/* The instruction flushes subnormals. Products of BF16 from 2^-56 on never sum to one. */
enum { LEAST_SAFE = (127 - 56) << 7 };

struct work {
    const struct wide_product *job;
    atomic_bool is_unsafe;
};

struct panel {
    __m512i starts[VECTORS]; /* what the sums begin with */
    __m512i (*words)[VECTORS];
    __mmask16 masks[VECTORS];
    int64_t first_word, count;
};

TARGET static bool has_tiny(const char *halves, int64_t count)
{
    uint16_t least = UINT16_MAX; /* a zero wraps round */
    for (int64_t at = 0; at < count; at++) {
        uint16_t below = (uint16_t)((LOAD(uint16_t, halves + 2 * at) & 0x7FFF) - 1);
        least = below < least ? below : least;
    }
    return least < LEAST_SAFE - 1;
}

TARGET INLINE __m512i words_at(int size, const struct weight *weight, const char *right,
                               int64_t word, int64_t column, __mmask16 mask)
{
    enum dtype dtype = size == 1 ? DT_INT8 : DT_BF16;
    int parts = 4 / size;
    int64_t k = word * parts, step = weight->line_step;
    __m512i words = _mm512_setzero_si512();
    if (weight->lines_are_columns) {
        __m512i lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
        __m512i offsets = _mm512_mullo_epi32(lanes, _mm512_set1_epi32((int)step));
        const char *first = right + column * step + along_line(dtype, weight, k);
        return _mm512_mask_i32gather_epi32(words, mask, offsets, first, 1);
    }
    EACH(part, parts) {
        const char *in = right + (k + part) * step + along_line(dtype, weight, column);
        __m512i wide = size == 1 ? _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(mask, in))
                                 : _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, in));
        words |= _mm512_slli_epi32(wide, 8 * size * part);
    }
    return words;
}

/* One factor of the INT8 instruction is unsigned, so the left one gains 128, and `starts` takes
   that back. */
TARGET INLINE void fill(int size, const struct weight *shared, const char *right, int64_t first,
                        struct panel *panel)
{
    const struct weight weight = *shared; /* which the stores below cannot change */
    __m512i excess[VECTORS] = {0}, (*words)[VECTORS] = panel->words;
    __mmask16 masks[VECTORS];
    EACH(v, VECTORS) {
        int64_t count = min64(weight.columns - first - v * CHUNK, CHUNK);
        panel->masks[v] = masks[v] = (__mmask16)((1 << max64(count, 0)) - 1);
    }
    for (int64_t w = panel->first_word, end = w + panel->count; w < end; w++, words++)
        EACH(v, VECTORS) {
            int64_t column = masks[v] ? first + v * CHUNK : first;
            (*words)[v] = words_at(size, &weight, right, w, column, masks[v]);
            if (size == 1)
                excess[v] = _mm512_dpbusd_epi32(excess[v], _mm512_set1_epi8(-128), (*words)[v]);
        }
    EACH(v, VECTORS) panel->starts[v] = _mm512_sub_epi32(_mm512_setzero_si512(), excess[v]);
}

/* Where there are fewer rows than ROWS, the last one is repeated. The sums have a type for each
   instruction, since with casts GCC does not keep them in registers. */
TARGET INLINE void multiply_tile(int size, const struct panel *panel, const char *left,
                                 int64_t left_step, char *out, int64_t out_step, int64_t rows)
{
    i32v wholes[ROWS][VECTORS];
    f32v floats[ROWS][VECTORS];
    const char *lines[ROWS];
    EACH(r, ROWS) {
        lines[r] = left + min64(r, rows - 1) * left_step + 4 * panel->first_word;
        EACH(v, VECTORS) wholes[r][v] = (i32v)panel->starts[v], floats[r][v] = (f32v){0};
    }
    int64_t w = 0;
    do {
        EACH(r, ROWS) {
            __m512i x = _mm512_set1_epi32(LOAD(int, lines[r] + 4 * w));
            EACH(v, VECTORS) {
                __m512i y = panel->words[w][v], sum = (__m512i)wholes[r][v];
                if (size == 1)
                    wholes[r][v] = (i32v)_mm512_dpbusd_epi32(sum, x ^ _mm512_set1_epi8(-128), y);
                else
                    floats[r][v] = _mm512_dpbf16_ps(floats[r][v], (__m512bh)x, (__m512bh)y);
            }
        }
    } while (++w < panel->count);
    EACH(r, ROWS) EACH(v, VECTORS) {
        char *place = out + min64(r, rows - 1) * out_step + 4 * CHUNK * v;
        __mmask16 mask = r < rows ? panel->masks[v] : 0;
        __m512i before = _mm512_maskz_loadu_epi32(panel->first_word ? mask : 0, place);
        __m512i sum = size == 1 ? _mm512_add_epi32(before, (__m512i)wholes[r][v])
                                : (__m512i)((f32v)before + floats[r][v]);
        _mm512_mask_storeu_epi32(place, mask, sum);
    }
}

TARGET INLINE void multiply_part_as(int size, struct work *work, int worker, int64_t item)
{
    const struct wide_product *job = work->job;
    const struct weight *weight = job->weight;
    int64_t panels = ceil_div(weight->columns, WIDTH), parts = ceil_div(job->rows, PART);
    int64_t first = item % panels * WIDTH, matrix = item / panels / parts;
    int64_t top = matrix * job->rows + item / panels % parts * PART;
    int64_t end = min64(top + PART, (matrix + 1) * job->rows);
    int64_t left_step = size * weight->depth, out_step = 4 * weight->columns;
    const char *right = job->right + view_offset(&weight->batch, matrix);
    uintptr_t room = (uintptr_t)job->scratch + (uintptr_t)worker * PANEL_BYTES;
    struct panel panel = {.words = (void *)(room + -room % sizeof(__m512i))};
    for (; panel.first_word < left_step / 4 && !work->is_unsafe; panel.first_word += WORDS) {
        panel.count = min64(WORDS, left_step / 4 - panel.first_word);
        fill(size, weight, right, first, &panel);
        if (size == 2 && has_tiny((const char *)panel.words, 2 * WIDTH * panel.count))
            work->is_unsafe = true;
        for (int64_t row = top; row < end; row += ROWS)
            multiply_tile(size, &panel, job->left + row * left_step, left_step,
                          job->out + row * out_step + 4 * first, out_step, end - row);
    }
}

TARGET static void multiply_part(void *context, int worker, int64_t item)
{
    struct work *work = context;
    if (work->job->weight->dtype == DT_INT8)
        multiply_part_as(1, work, worker, item);
    else
        multiply_part_as(2, work, worker, item);
}

bool wide_product(const struct wide_product *job, int threads)
{
    const struct weight *weight = job->weight;
    int64_t matrices = view_size(&weight->batch), elements = matrices * job->rows * weight->depth;
    if (weight->dtype == DT_BF16 && has_tiny(job->left, elements))
        return false;
    struct work work = {job, false};
    int64_t items = matrices * ceil_div(job->rows, PART) * ceil_div(weight->columns, WIDTH);
    run_parallel(multiply_part, &work, items, workers_for(elements / 8 * weight->columns, threads));
    return !work.is_unsafe;
}

#else

bool has_wide_product(enum dtype dtype) { return (void)dtype, false; }

bool wide_product(const struct wide_product *job, int threads)
{
    return (void)job, (void)threads, false;
}

#endif
