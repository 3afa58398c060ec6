/* Checks every instruction set of this CPU, with one thread and with several, against the portable
   path. Prints a digest of all results for each, so that CPUs can be compared too. Buffers have
   their exact size and an odd address, for the sanitizers. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "loops.h"

#define COUNT(array) (int64_t)(sizeof(array) / sizeof *(array))

static uint64_t state, digest;
static char *buffers[16];
static int buffer_count;

static uint64_t draw(void)
{
    uint64_t z = state += 0x9E3779B97F4A7C15; /* SplitMix64 */
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

static int64_t below(int64_t limit) { return (int64_t)(draw() % (uint64_t)limit); }

static int size_of(enum dtype dtype)
{
    switch (dtype) {
    case DT_FLOAT16:
    case DT_BF16:
    case DT_INT16: return 2;
    case DT_FLOAT:
    case DT_INT32: return 4;
    case DT_INT64:
    case DT_DOUBLE: return 8;
    default: return 1;
    }
}

static int64_t extent(const struct view *v)
{
    return (v->shape[0] - 1) * v->strides[0] + (v->shape[1] - 1) * v->strides[1] + v->itemsize;
}

/* Random bits, so floats of every kind, with or without gaps between rows and elements. */
static struct view matrix(int itemsize, int64_t rows, int64_t columns)
{
    int64_t step = itemsize * (below(4) ? 1 : 2), pitch = step * (columns + below(2));
    struct view v = {NULL, itemsize, 2, {rows, columns}, {pitch, step}};
    int64_t size = extent(&v);
    v.data = (buffers[buffer_count++] = malloc((size_t)size + 1)) + 1;
    for (int64_t at = 0; at < size; at += 8) {
        uint64_t bits = draw();
        memcpy(v.data + at, &bits, (size_t)min64(8, size - at));
    }
    return v;
}

static struct view row_of(struct view v)
{
    return (struct view){v.data, v.itemsize, 1, {v.shape[1]}, {v.strides[1]}};
}

static void record(uint64_t word)
{
    digest = ((digest << 27 | digest >> 37) ^ word) * 0x100000001B3;
}

static void finish(const struct view *result)
{
    for (int64_t at = 0, size = extent(result); at < size; at++)
        record((uint8_t)result->data[at]);
    while (buffer_count)
        free(buffers[--buffer_count]);
}

static void float16_case(bool large, int threads)
{
    (void)threads;
    int64_t count = large ? 100003 : 1 + below(70);
    struct view singles = matrix(4, 1, count), halves = matrix(2, 1, count);
    /* Without the top bit of the exponent there is no NaN, whose payload may differ. */
    for (int64_t at = 0; at < count; at++)
        singles.data[4 * at + 3] &= (char)0xBF;
    enum dtype dtype = below(2) ? DT_FLOAT16 : DT_BF16;
    convert_halves(DT_FLOAT, dtype, singles.data, count, halves.data);
    convert_halves(dtype, DT_FLOAT, halves.data, count, singles.data);
    finish(&singles);
}

static void arithmetic_case(bool large, int threads)
{
    int64_t count = large ? 1000003 : 1 + below(70);
    struct view left = matrix(2, 1, count), right = matrix(2, 1, count);
    struct combination job = {.left = left.data, .right = right.data, .out = left.data};
    job.how = (enum arithmetic)below(4);
    job.dtype = below(2) ? DT_FLOAT16 : DT_BF16;
    job.count = count;
    combine_halves(&job, threads);
    if (large) {
        struct view table = matrix(2, 1, 1 << 16);
        look_up_halves(&(struct lookup){table.data, left.data, left.data, count}, threads);
    }
    finish(&left);
}

/* Floats below 2 in size, or whole numbers; now and then one is infinite. */
static struct view numbers(int64_t count, bool are_whole)
{
    struct view v = matrix(4, 1, count);
    for (int64_t i = 0; i < count; i++)
        STORE(float, v.data + 4 * i,
              are_whole      ? (float)(below(256) - 128)
              : below(20000) ? (float)below(1 << 24) * 0x1p-22f - 2
                             : __builtin_inff());
    return v;
}

/* Two matrices, plain or in strips. Returns their bytes. */
static char *random_weight(struct weight *weight, enum dtype dtype, bool large)
{
    int bits = dtype == DT_INT4 ? 4 : 8 * size_of(dtype), step = size_of(dtype);
    int64_t length = large ? 1104 : CHUNK * (1 + below(6)), lines = large ? 1100 : 1 + below(70);
    bool are_columns = below(2), has_strips = below(2);
    int shift = has_strips ? 4 + (int)below(3) : 62;
    int64_t line = (has_strips ? 1 << shift : length) * bits / 8;
    int64_t size = ceil_div(length, INT64_C(1) << shift) * lines * line;
    *weight = (struct weight){dtype, are_columns ? length : lines, are_columns ? lines : length,
                              are_columns, line, lines * line, shift, {NULL, 1, 1, {2}, {size}}};
    char *data = matrix(1, 1, 2 * size).data;
    for (int64_t at = step - 1; bits > 8 && at < 2 * size; at += step)
        data[at] &= (char)0xBF; /* or nearly every sum would be NaN */
    return data;
}

static void thin_product_case(bool large, int threads)
{
    static const enum dtype dtypes[] = {DT_FLOAT, DT_FLOAT16, DT_BF16, DT_INT8, DT_INT4};
    static const float zero = 0, one = 1;
    struct weight weight;
    struct thin_product job = {.weight = &weight, .rows = large ? 1 : 1 + below(3)};
    job.right = random_weight(&weight, dtypes[below(COUNT(dtypes))], large);
    job.is_exact = size_of(weight.dtype) == 1 && !below(3);
    job.group = below(2) ? GROUP_STEP : weight.depth;
    job.left = numbers(2 * job.rows * weight.depth, job.is_exact).data;
    int64_t groups = ceil_div(weight.depth, job.group), count = groups * weight.columns;
    job.scales = (struct factors){(const char *)&one, 0, 0};
    job.offsets = (struct factors){(const char *)&zero, 0, 0};
    if (!job.is_exact) {
        job.scales = (struct factors){numbers(count, false).data, 4, 4 * groups};
        job.offsets = (struct factors){numbers(count, false).data, 4 * weight.columns, 4};
    }
    struct view out = matrix(4, 1, 2 * job.rows * weight.columns);
    job.out = out.data;
    thin_product(&job, threads);
    finish(&out);
}

static void exponentials_case(bool large, int threads)
{
    (void)threads;
    int64_t length = large ? 5003 : 1 + below(70);
    struct view any = matrix(4, 1, 3 * length), modest = numbers(3 * length, below(2));
    gate_floats(modest.data, below(2) ? any.data : NULL, 3 * length, any.data);
    softmax_rows(modest.data, 2, length, any.data);
    finish(&any);
}

static int whole_at(enum dtype dtype, const char *data)
{
    if (dtype == DT_INT8)
        return (int8_t)*data;
    uint32_t bits = (uint32_t)LOAD(uint16_t, data) << 16;
    return (int)LOAD(float, &bits);
}

static void make_whole(char *halves, int64_t count)
{
    for (int64_t at = 0; at < count; at++) /* 4 to 7, of either sign */
        STORE(uint16_t, halves + 2 * at, (LOAD(uint16_t, halves + 2 * at) & 0x8060) | 0x4080);
}

/* Where the CPU lacks the kernel, plain loops give the digest that it must match. */
static void wide_product_case(bool large, int threads)
{
    struct weight weight;
    enum dtype dtype = below(2) ? DT_BF16 : DT_INT8;
    char *right = random_weight(&weight, dtype, false);
    int64_t size = size_of(dtype), rows = large ? 800 : 1 + below(14), n = weight.columns;
    if (weight.depth < 4)
        return finish(&(struct view){right, 1, 2, {1, 1}, {0, 0}});
    int64_t depth = weight.depth -= weight.depth % 4;
    char *left = matrix((int)size, 1, 2 * rows * depth).data;
    if (dtype == DT_BF16)
        make_whole(left, 2 * rows * depth), make_whole(right, weight.batch.strides[0]);
    struct view out = matrix(4, 1, 2 * rows * n);
    char *scratch = buffers[buffer_count++] = malloc((size_t)(threads + 1) * PANEL_BYTES);
    struct wide_product job = {&weight, left, right, out.data, rows, scratch};
    bool is_done = has_wide_product(dtype);
    if (is_done)
        wide_product(&job, threads);
    for (int64_t at = 0; !is_done && at < 2 * rows * n; at++) {
        int sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            int64_t line = weight.lines_are_columns ? at % n : k, place = at % n + k - line;
            int64_t strip = place >> weight.strip_shift;
            const char *y = right + at / n / rows * weight.batch.strides[0] +
                            line * weight.line_step + strip * weight.strip_step +
                            size * (place - (strip << weight.strip_shift));
            sum += whole_at(dtype, left + size * (at / n * depth + k)) * whole_at(dtype, y);
        }
        if (dtype == DT_INT8)
            STORE(int, out.data + 4 * at, sum);
        else
            STORE(float, out.data + 4 * at, (float)sum);
    }
    finish(&out);
}

static void uniform_case(bool large, int threads)
{
    static const enum dtype dtypes[] = {DT_FLOAT, DT_FLOAT16, DT_BF16,  DT_DOUBLE, DT_INT8,
                                        DT_UINT8, DT_INT16,   DT_INT32, DT_INT64};
    static const float bounds[][2] = {
        {0, 1}, {-0.75f, 2.25f}, {100, 128}, {0, 0x1p-20f}, {-0.0f, 0}};
    struct uniform job = {.dtype = dtypes[below(COUNT(dtypes))]};
    const float *range = bounds[below(COUNT(bounds))];
    int64_t rows = large ? 700 : 1 + below(9), columns = large ? 701 : 1 + below(150);
    job.out = matrix(size_of(job.dtype), rows, columns);
    job.first = below(min64(rows * columns, 100));
    job.count = rows * columns - job.first;
    job.seed = draw();
    job.counter_high = draw();
    job.distribution = (struct distribution){
        job.dtype == DT_FLOAT16 || job.dtype == DT_BF16 ? job.dtype : DT_FLOAT,
        below(2),
        true,
        range[0],
        range[1],
        range[1] - range[0]};
    job.distribution.round_product = below(2);
    job.threads_per_grid = job.distribution.curand ? 1 + below(300) : 0;
    job.counter_low = -(uint64_t)below(200); /* carries through every word */
    fill_uniform(&job, threads);
    finish(&job.out);
}

static void quant_scatter_case(bool large, int threads)
{
    static const enum dtype targets[] = {DT_INT8, DT_FLOAT8_E4M3FN, DT_FLOAT8_E5M2, DT_HIFLOAT8};
    bool bf16 = below(2);
    int64_t channels = large ? 2100 : 1 + below(70), length = large ? 130 : 1 + below(40);
    int64_t offsets[3], windows = COUNT(offsets);
    struct quant_scatter job = {.target_dtype = targets[below(COUNT(targets))],
                                .update_dtype = bf16 ? DT_BF16 : DT_FLOAT16,
                                .scale_dtype = bf16 ? DT_BF16 : DT_FLOAT,
                                .zero_point_dtype = bf16 ? DT_BF16 : DT_INT32,
                                .windows = windows,
                                .offsets = offsets};
    struct view target = job.window = matrix(1, windows * length, channels);
    job.update = matrix(2, windows * length, channels);
    job.scales = matrix(size_of(job.scale_dtype), 1, channels);
    /* Most scales are near 1; random ones would saturate nearly every result. */
    for (int64_t c = 0; c < channels; c++)
        if (below(8))
            job.scales.data[c * job.scales.strides[1] + job.scales.itemsize - 1] = 0x3F;
    if (!below(3))
        job.zero_points = matrix(size_of(job.zero_point_dtype), 1, channels);
    job.window.shape[0] = job.update.shape[0] = length;
    job.update_step = length * job.update.strides[0];
    for (int64_t i = 0; i < windows; i++)
        offsets[i] = (windows - 1 - i) * length * target.strides[0];
    quant_scatter(&job, threads);
    finish(&target);
}

static int64_t choose_rows(struct index_put *job, const struct view *target, int64_t count,
                           int threads)
{
    int64_t rows = target->shape[0];
    struct view index = row_of(matrix(below(2) ? 4 : 8, 1, count));
    for (int64_t i = 0; i < count; i++) {
        int64_t row = below(2 * rows) - rows;
        memcpy(index.data + i * index.strides[0], &row, (size_t)index.itemsize);
    }
    struct bounds bounds = index_bounds(&index, threads);
    record((uint64_t)bounds.least);
    record((uint64_t)bounds.greatest);
    job->axis_count = 1;
    job->axes[0] = (struct axis){index, rows, target->strides[0]};
    return count;
}

static int64_t mask_rows(struct index_put *job, const struct view *target)
{
    int64_t rows = target->shape[0], count = 0;
    job->mask = row_of(matrix(1, 1, rows));
    job->mask_steps = (struct view){NULL, 1, 1, {rows}, {target->strides[0]}};
    for (int64_t i = 0; i < rows; i++) {
        char *entry = job->mask.data + i * job->mask.strides[0];
        *entry = i == 0 ? 1 : below(2) ? *entry : 0;
        count += *entry != 0;
    }
    return count;
}

static void index_put_case(bool large, int threads)
{
    static const enum dtype dtypes[] = {DT_FLOAT, DT_FLOAT16, DT_BF16,  DT_DOUBLE, DT_INT8,
                                        DT_BOOL,  DT_INT16,   DT_INT32, DT_INT64};
    struct index_put job = {.dtype = dtypes[below(COUNT(dtypes))]};
    job.mode = (enum put_mode)below(4);
    int itemsize = size_of(job.dtype);
    int64_t columns = below(2) ? 1 : 1 + below(40), scale = large ? 300000 / columns : 1500;
    struct view target = matrix(itemsize, 1 + below(scale), columns);
    int64_t count = below(4)
                        ? choose_rows(&job, &target, large ? scale : 1 + below(scale) / 8, threads)
                        : mask_rows(&job, &target);
    struct view values = matrix(itemsize, count, columns);
    job.target_slice = row_of(target);
    job.value_slice = row_of(values);
    job.value_steps = (struct view){NULL, 1, 1, {count}, {below(8) ? values.strides[0] : 0}};
    job.offsets.greatest = (target.shape[0] - 1) * target.strides[0];
    job.scratch_budget = large || below(2) ? 1 << 20 : 2000;
    record((uint64_t)index_put(&job, threads));
    finish(&target);
}

/* From kat_vectors of Random123, by D. E. Shaw Research: counter, key, output. */
static bool knows_philox(void)
{
    static const uint32_t answers[][10] = {
        {0, 0, 0, 0, 0, 0, 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
        {~0u, ~0u, ~0u, ~0u, ~0u, ~0u, 0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd},
        {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xa4093822, 0x299f31d0, 0xd16cfe09,
         0x94fdcceb, 0x5001e420, 0x24126ea1}};
    bool right = true;
    for (int64_t a = 0; a < COUNT(answers); a++)
        for (int stepping = 0; stepping <= 2; stepping += 2)
            for (uint32_t lane = 0; lane < PHILOX_TILE && lane <= answers[a][stepping]; lane++) {
                uint32_t counter[4];
                memcpy(counter, answers[a], sizeof counter);
                counter[stepping] -= lane;
                struct philox_tile tile;
                uint64_t seed = answers[a][4] | (uint64_t)answers[a][5] << 32;
                current_loops()->philox(seed, counter, stepping, lane + 1, &tile);
                for (int word = 0; word < 4; word++)
                    right &= tile.words[word][lane] == answers[a][6 + word];
            }
    return right;
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(bool large, int threads);
        int cases, large_cases;
    } kernels[] = {{"uniform", uniform_case, 300, 2},
                   {"quant_scatter", quant_scatter_case, 200, 1},
                   {"index_put", index_put_case, 400, 8},
                   {"float16", float16_case, 100, 1},
                   {"arithmetic", arithmetic_case, 100, 1},
                   {"exponentials", exponentials_case, 100, 1},
                   {"thin_product", thin_product_case, 100, 1},
                   {"wide_product", wide_product_case, 60, 1}};
    const char *name;
    int failures = 0;
    for (int choice = 0; (name = use_instruction_set(choice)); choice++)
        if (!knows_philox())
            failures += fprintf(stderr, "%s: Philox misses a known answer\n", name) > 0;

    for (int64_t k = 0; k < COUNT(kernels); k++) {
        uint64_t totals[8] = {0};
        for (int number = 0; number < kernels[k].cases; number++) {
            bool large = number < kernels[k].large_cases;
            uint64_t expected = 0;
            for (int choice = 0; (name = use_instruction_set(choice)); choice++) {
                state = (uint64_t)number;
                digest = 0;
                kernels[k].run(large, 1 + 2 * choice);
                totals[choice] += digest;
                if (choice == 0)
                    expected = digest;
                else if (digest != expected)
                    failures += fprintf(stderr, "%s: %s differs in case %d\n", name,
                                        kernels[k].name, number) > 0;
            }
        }
        for (int choice = 0; (name = use_instruction_set(choice)); choice++)
            printf("%s %s %016" PRIx64 "\n", name, kernels[k].name, totals[choice]);
    }
    return failures > 0;
}
