"""The headers that programs use on the host alone: small floats, and securec.h."""

import ml_dtypes
import numpy as np
import pytest
from support.programs import compile_program, execute

CONVERT = """
#include <cstdio>
#include "aclnn/opdev/bfloat16.h"
#include "aclnn/opdev/float4_e2m1.h"
int main(int, char **argv) {
    FILE *in = fopen(argv[1], "rb"), *out = fopen(argv[2], "wb");
    for (float number; fread(&number, 4, 1, in);) {
        op::fp16_t half = number;
        op::bfloat16 brain = number;
        float row[] = {half, float(half.val), brain, float(brain.value), op::Float4E2M1(number)};
        fwrite(row, sizeof row, 1, out);
    }
    op::fp16_t bits = uint16_t(0x3C00), sum = bits + op::fp16_t(2);
    return !(sum.toInt32() == 3 && op::bfloat16(256) + op::bfloat16(1) == 256.0f);
}
"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_small_floats_round_as_numpy_and_ml_dtypes_do(tmp_path):
    every_half = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (every_half[:-1] + every_half[1:]) / 2
    drawn = np.random.default_rng(1).integers(1 << 32, size=50_000, dtype=np.uint32)
    numbers = np.concatenate([every_half, ties, drawn.view(np.float32), [65520]], dtype=np.float32)
    numbers = numbers[~np.isnan(numbers)]
    numbers.tofile(tmp_path / "in")
    (tmp_path / "convert.cpp").write_text(CONVERT)
    program = compile_program(tmp_path / "convert.cpp")
    assert execute([program, "in", "out"], cwd=tmp_path).status == 0
    columns = np.fromfile(tmp_path / "out", np.float32).reshape(-1, 5).T
    for at, dtype in ((0, np.float16), (2, ml_dtypes.bfloat16)):
        np.testing.assert_array_equal(columns[at], numbers.astype(dtype).astype(np.float32))
        np.testing.assert_array_equal(columns[at + 1], numbers.astype(dtype).view(np.uint16))
    expected = numbers.astype(ml_dtypes.float4_e2m1fn).astype(np.float32)
    size = abs(numbers)
    rounds_late = ((size > 0.25) & (size < 0.4375)) | ((size >= 0.75) & (size < 0.875))
    expected[rounds_late] -= np.copysign(0.5, numbers[rounds_late])
    np.testing.assert_array_equal(columns[4], expected)


def test_byte_floats_and_the_platform(tmp_path):
    (tmp_path / "bytes.cpp").write_text(r"""
        #include <cstdio>
        #include "aclnn/opdev/float8_e4m3fn.h"
        #include "aclnn/opdev/float8_e5m2.h"
        #include "aclnn/opdev/float8_e8m0.h"
        #include "aclnn/opdev/platform.h"
        int main() {
            for (const char *soc : {"Ascend910B", "Ascend910B3", "Ascend910_9391", "Ascend310P3"})
                printf("%d ", int(op::PlatformInfo(soc).GetSocVersion()));
            printf("%d\n", int(op::GetCurrentPlatformInfo().GetCurNpuArch()));
            for (int step = -2400; step < 2400; ++step) {
                float x = step / 8.0f;
                printf("%a %a %a\n", double(op::Float8E4M3FN(x)), double(op::Float8E5M2(x * 256)),
                       double(op::Float8E8M0(x)));
            }
            return float(op::Float8E4M3FN(0.0035f)) != 0x1p-9f;
        }
    """)
    outcome = execute([compile_program(tmp_path / "bytes.cpp")])
    platform, *lines = outcome.stdout.splitlines()
    assert (outcome.status, platform) == (0, "0 1 2 6 3510")
    found, x = (
        np.array([[*map(float.fromhex, each.split())] for each in lines]).T,
        np.r_[-300:300:0.125],
    )
    e4m3 = x.astype(ml_dtypes.float8_e4m3fn).astype(float)
    np.testing.assert_array_equal(found[0], np.where(abs(e4m3) < 256, e4m3, np.sign(x) * 448))
    np.testing.assert_array_equal(found[1], (x * 256).astype(ml_dtypes.float8_e5m2).astype(float))
    np.testing.assert_array_equal(
        found[2, x != 0], x[x != 0].astype(ml_dtypes.float8_e8m0fnu).astype(float)
    )


def test_bounded_functions_copy_what_fits_and_reset_what_does_not(tmp_path):
    (tmp_path / "bounded.c").write_text(r"""
        #include "securec.h"
        #define SHOW(call) (memcpy(text, "abc\0.", 6), code = call, printf("%d %s\n", code, text))
        int main(void) {
            char text[8];
            int code;
            SHOW(memcpy_s(text, 4, "xy", 2));
            SHOW(memcpy_s(text, 2, "xyz", 3));
            SHOW(memcpy_s(text, 4, text + 1, 2));
            SHOW(memmove_s(text, 4, text + 1, 2));
            SHOW(memcpy_s(text, 0, "x", 1));
            SHOW(memset_s(text, 2, 'z', 3));
            SHOW(strcpy_s(text, 4, "xyz"));
            SHOW(strcpy_s(text, 3, "xyz"));
            SHOW(strncpy_s(text, 3, "xyz", 2));
            SHOW(strcat_s(text, 6, "de"));
            SHOW(strcat_s(text, 5, "de"));
            SHOW(sprintf_s(text, 4, "%d", 123));
            SHOW(sprintf_s(text, 4, "%d", 1234));
            SHOW(snprintf_s(text, 8, 2, "%d", 1234));
            return 0;
        }""")
    printed = execute([compile_program(tmp_path / "bounded.c", flags=["-std=c99"])]).stdout
    assert printed.splitlines() == [
        *("0 xyc", "162 ", "182 ", "0 bcc", "34 abc", "162 zzc"),
        *("0 xyz", "162 ", "0 xy", "0 abcde", "162 "),
        *("3 123", "-1 ", "-1 12"),
    ]
