/* Moving runs of elements to scattered places. The compiler vectorises the scalar loops here. */

#define SETTLE_NAN(x)                                                                              \
    __extension__({                                                                                \
        __auto_type sum_ = (x);                                                                    \
        sum_ == sum_ ? sum_ : __builtin_nanf("");                                                  \
    })

INLINE void add_to_floats(enum dtype dtype, char *sums, const char *in, int64_t stride,
                          int64_t count)
{
    FOR_EACH_VECTOR(count, {
        f32v sum = load_floats(DT_FLOAT, sums + 4 * at, 4, lanes) +
                   load_floats(dtype, in + at * stride, stride, lanes);
        sum = (f32v)choose(sum == sum, (u32v)sum, (u32v)splat(__builtin_nanf("")));
        store_floats(DT_FLOAT, sums + 4 * at, 4, lanes, sum);
    });
}

INLINE void round_sums(enum dtype dtype, char *out, int64_t stride, const char *sums, int64_t count)
{
    FOR_EACH_VECTOR(count, store_floats(dtype, out + at * stride, stride, lanes,
                                        load_floats(DT_FLOAT, sums + 4 * at, 4, lanes)));
}

INLINE void move_run(enum operation operation, char *restrict target, int64_t target_stride,
                     const char *restrict source, int64_t source_stride, int64_t length)
{
#define EACH(type, result)                                                                         \
    for (int64_t i = 0; i < length; i++) {                                                         \
        __attribute__((unused)) type old = LOAD(type, target + i * target_stride);                 \
        type value = LOAD(type, source + i * source_stride);                                       \
        STORE(type, target + i * target_stride, (type)(result));                                   \
    }                                                                                              \
    break
    switch (operation) {
    case COPY_8: EACH(uint8_t, value);
    case COPY_16: EACH(uint16_t, value);
    case COPY_32: EACH(uint32_t, value);
    case COPY_64: EACH(uint64_t, value);
    case ADD_8: EACH(uint8_t, old + value);
    case ADD_16: EACH(uint16_t, old + value);
    case ADD_32: EACH(uint32_t, old + value);
    case ADD_64: EACH(uint64_t, old + value);
    case OR_BOOL: EACH(uint8_t, (old | value) != 0);
    case ADD_FLOAT: EACH(float, SETTLE_NAN(old + value));
    case ADD_DOUBLE: EACH(double, SETTLE_NAN(old + value));
    case ADD_FLOAT16_TO_FLOAT:
        add_to_floats(DT_FLOAT16, target, source, source_stride, length);
        break;
    case ADD_BF16_TO_FLOAT: add_to_floats(DT_BF16, target, source, source_stride, length); break;
    case ROUND_TO_FLOAT16: round_sums(DT_FLOAT16, target, target_stride, source, length); break;
    case ROUND_TO_BF16: round_sums(DT_BF16, target, target_stride, source, length); break;
    }
#undef EACH
}

enum { CACHE_LINE = 64, LINES_AHEAD = 64 };

/* The arguments of `move`. */
struct moves {
    struct run run;
    const int64_t *targets, *sources;
    int64_t count;
    struct marks *marks;
};

INLINE uint64_t slot_of(const struct marks *marks, int64_t target)
{
    return (uint64_t)(target - marks->origin) >> marks->shift;
}

/* Marking rides along here because this loop mostly waits for memory. */
INLINE void move_runs(enum operation operation, struct moves m, int64_t target_stride,
                      int64_t source_stride, int64_t length)
{
    /* The CPU cannot guess where the next runs start, but follows a long one unaided. */
    int64_t target_span = min64((length - 1) * target_stride, LINES_AHEAD / 4 * CACHE_LINE);
    int64_t source_span = min64((length - 1) * source_stride, LINES_AHEAD / 4 * CACHE_LINE);
    int64_t ahead = LINES_AHEAD / (1 + target_span / CACHE_LINE);
    struct marks marks = operation <= COPY_64 && m.marks ? *m.marks : (struct marks){0};
    for (int64_t coming = 0, i = -ahead; i < m.count; coming++, i++) {
        if (coming < m.count) {
            for (int64_t byte = 0; byte <= target_span; byte += CACHE_LINE)
                __builtin_prefetch(m.run.target + m.targets[coming] + byte);
            for (int64_t byte = 0; byte <= source_span; byte += CACHE_LINE)
                __builtin_prefetch(m.run.source + m.sources[coming] + byte);
            if (marks.bits)
                __builtin_prefetch(&marks.bits[slot_of(&marks, m.targets[coming]) / 64]);
        }
        if (i < 0)
            continue;
        move_run(operation, m.run.target + m.targets[i], target_stride, m.run.source + m.sources[i],
                 source_stride, length);
        if (marks.bits) {
            uint64_t slot = slot_of(&marks, m.targets[i]), *word = &marks.bits[slot / 64];
            marks.repeated |= *word >> slot % 64 & 1;
            *word |= UINT64_C(1) << slot % 64;
        }
    }
    if (marks.bits)
        m.marks->repeated = marks.repeated;
}

/* Constant strides and lengths let the compiler specialise the common shapes. */
INLINE void move_as(enum operation operation, int target_size, int source_size, struct moves m)
{
    if (m.run.length == 1)
        move_runs(operation, m, 0, 0, 1);
    else if (m.run.target_stride == target_size && m.run.source_stride == source_size)
        move_runs(operation, m, target_size, source_size, m.run.length);
    else if (m.run.target_stride == target_size && m.run.source_stride == 0)
        move_runs(operation, m, target_size, 0, m.run.length);
    else
        move_runs(operation, m, m.run.target_stride, m.run.source_stride, m.run.length);
}

static void move(enum operation operation, const struct run *run, const int64_t *targets,
                 const int64_t *sources, int64_t count, struct marks *marks)
{
    struct moves moves = {*run, targets, sources, count, marks};
#define CASE(name, target_size, source_size)                                                       \
    case name: move_as(name, target_size, source_size, moves); break
    switch (operation) {
        CASE(COPY_8, 1, 1);
        CASE(COPY_16, 2, 2);
        CASE(COPY_32, 4, 4);
        CASE(COPY_64, 8, 8);
        CASE(ADD_8, 1, 1);
        CASE(ADD_16, 2, 2);
        CASE(ADD_32, 4, 4);
        CASE(ADD_64, 8, 8);
        CASE(OR_BOOL, 1, 1);
        CASE(ADD_FLOAT, 4, 4);
        CASE(ADD_DOUBLE, 8, 8);
        CASE(ADD_FLOAT16_TO_FLOAT, 4, 2);
        CASE(ADD_BF16_TO_FLOAT, 4, 2);
        CASE(ROUND_TO_FLOAT16, 2, 4);
        CASE(ROUND_TO_BF16, 2, 4);
    }
#undef CASE
}
