#include "loops.h"

void convert_float16(enum dtype from, const char *in, int64_t count, char *out)
{
    current_loops()->recode(from, in, count, out);
}
