/* Softmax and gates. Their callers cut the work into blocks, and share those among threads. */
#include "loops.h"

void gate_floats(const char *in, const char *exponents, int64_t count, char *out)
{
    current_loops()->gate(in, exponents, count, out);
}

void softmax_rows(const char *in, int64_t rows, int64_t length, char *out)
{
    for (int64_t row = 0; row < rows; row++)
        current_loops()->softmax(in + 4 * row * length, length, out + 4 * row * length);
}
