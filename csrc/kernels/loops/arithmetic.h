/* Arithmetic on FLOAT16 and BF16 that widens only in registers. */

INLINE f32v combined(enum arithmetic how, f32v a, f32v b)
{
    f32v x = how == SUM ? a + b : how == DIFFERENCE ? a - b : how == PRODUCT ? a * b : a / b;
    return plain_nan(x);
}

INLINE void combine_as(enum dtype dtype, const struct combination *job, struct range part)
{
    const char *left = job->left + 2 * part.begin, *right = job->right + 2 * part.begin;
    char *out = job->out + 2 * part.begin;
    enum arithmetic how = job->how;
    FOR_EACH_VECTOR(part.end - part.begin, {
        f32v a = load_floats(dtype, left + 2 * at, 2, lanes);
        f32v b = load_floats(dtype, right + 2 * at, 2, lanes);
        store_floats(dtype, out + 2 * at, 2, lanes, combined(how, a, b));
    });
}

static void combine(const struct combination *job, struct range part)
{
    if (job->dtype == DT_FLOAT16)
        combine_as(DT_FLOAT16, job, part);
    else
        combine_as(DT_BF16, job, part);
}
