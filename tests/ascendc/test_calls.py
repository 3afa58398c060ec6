"""Each Ascend C call against NumPy, and what the engine does for a kernel that misbehaves."""

import ctypes
import math
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from scipy import special
from support.library import Acl
from support.programs import compile_program

SOURCE = Path(__file__).resolve().with_name("programs") / "calls.asc"
BYTES = 2048
TYPES = {"half": np.float16, "float": np.float32, "bfloat16_t": ml_dtypes.bfloat16}


@pytest.fixture(scope="module")
def library():
    return ctypes.CDLL(str(compile_program(SOURCE, shared=True)))


class Kernels:
    def __init__(self, library, soc, **settings):
        self.library, self.acl = library, Acl(soc=soc, **settings)

    def launch(self, name, *addresses, mode=0):
        getattr(self.library, "run_" + name)(*map(ctypes.c_void_p, addresses), mode)
        return self.acl.aclrtSynchronizeStream(None)

    def __call__(self, name, a, b=None, out=None, *, mode=0, rules=(), status=0):
        """Returns all of `out`, which holds zeros of a's dtype unless it is given."""
        out = np.zeros(1, a.dtype) if out is None else out
        arrays = [
            np.resize(each, BYTES // each.itemsize) for each in (a, a if b is None else b, out)
        ]
        addresses = [self.acl.upload(each) for each in arrays]
        assert self.launch(name, *addresses, mode=mode) == status
        assert self.acl.rules == list(rules)
        return self.acl.download(addresses[2], arrays[2].shape, out.dtype)


@pytest.fixture
def run(library):
    return Kernels(library, "A2")


def draws(c_type, seed=0):
    dtype, generator = np.dtype(TYPES.get(c_type, c_type[:-2])), np.random.default_rng(seed)
    if dtype.kind in "iu":
        return np.frombuffer(generator.bytes(BYTES), dtype)
    return (3 * generator.standard_normal(BYTES // dtype.itemsize)).astype(dtype)


def begins_with(result, expected, rtol=0):
    """And is untouched after that."""
    padded = np.zeros_like(result)
    padded[: expected.size] = expected.ravel()
    np.testing.assert_allclose(result.astype("f8"), padded.astype("f8"), rtol)


A, B, HALVES = draws("float"), draws("float", 1), draws("half")
WHOLE = A.round()  # sums of these are exact in any order

IN_NUMPY = "Abs Exp Sqrt Reciprocal Sign Log Log2 Log10 Floor Ceil Round Trunc"
ANGLES = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
FUNCTIONS = {
    **{name.title(): getattr(np, name.lower()) for name in IN_NUMPY.split() + ANGLES},
    **{"A" + name: getattr(np, "arc" + name) for name in ANGLES},
    "Ln": np.log,
    "Rsqrt": lambda x: x**-0.5,
    "Relu": lambda x: x.clip(0),
    "Frac": lambda x: np.modf(x)[0],
    "Sigmoid": special.expit,
    "Silu": lambda x: x * special.expit(x),
    "Gelu": lambda x: x * special.expit(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
    "FasterGelu": lambda x: x * special.expit(1.702 * x),
    "Erf": special.erf,
    "Erfc": special.erfc,
    "Lgamma": special.gammaln,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(run, name):
    x = np.concatenate([np.float32([0.5, 1.5, -2.5]), A[3:]])
    with np.errstate(all="ignore"):
        begins_with(run(name, x), FUNCTIONS[name](x[:300].astype("f8")), 3e-7)


ELEMENTWISE = {
    "Add_half": lambda a, b, old: a + b,
    "Sub_half": lambda a, b, old: a - b,
    "Mul_half": lambda a, b, old: a * b,
    "Div_half": lambda a, b, old: a / b,
    "Max_float": lambda a, b, old: np.maximum(a, b),
    "Min_float": lambda a, b, old: np.minimum(a, b),
    "Power_float": lambda a, b, old: a.astype("f8") ** b,
    "Fmod_float": lambda a, b, old: np.fmod(a, b),
    "MulAddDst_float": lambda a, b, old: a.astype("f8") * b + old,
    "FusedMulAdd_float": lambda a, b, old: a.astype("f8") * old + b,
    "Add_int16_t": lambda a, b, old: a + b,
    "Mul_int32_t": lambda a, b, old: a * b,
    "Max_int32_t": lambda a, b, old: np.maximum(a, b),
    "Min_uint32_t": lambda a, b, old: np.minimum(a, b),
    "And_uint16_t": lambda a, b, old: a & b,
    "Or_uint16_t": lambda a, b, old: a | b,
    "Not_uint16_t": lambda a, b, old: ~a,
    "Adds_half": lambda a, b, old: a + 3,
    "Muls_float": lambda a, b, old: a * 3,
    "Subs_float": lambda a, b, old: a - 3,
    "Divs_float": lambda a, b, old: a / 3,
    "Maxs_float": lambda a, b, old: a.clip(3),
    "Mins_int32_t": lambda a, b, old: np.minimum(a, 3),
    "LeakyRelu_float": lambda a, b, old: np.where(a < 0, 3 * a, a),
    "Axpy_float": lambda a, b, old: 3 * a.astype("f8") + old,
    "ShiftLeft_uint32_t": lambda a, b, old: a << 3,
    "ShiftRight_int32_t": lambda a, b, old: a >> 3,
    "ShiftRight_uint16_t": lambda a, b, old: a >> 3,
    "Sigmoid_half": lambda a, b, old: 1 / (1 + np.exp(-a.astype("f8")).astype("f2")),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_arithmetic_is_exact(library, name):
    run = Kernels(library, "950")
    a, b, old = (draws(name.partition("_")[2], seed) for seed in range(3))
    with np.errstate(all="ignore"):
        expected = ELEMENTWISE[name](a, b, old).astype(a.dtype)
    np.testing.assert_array_equal(run(name, a, b, old), [*expected[:300], *old[300:]])


def test_progressions(run):
    expected = np.r_[5:305:3, 0, 0, 0, 0, -2:194]
    begins_with(run("progression", np.zeros(1, "i4")), expected)


EDGES = np.float32([0, 2049, 2051, -2049, 65519, 65520, 1e9, 2**-25, 3 * 2**-25, 1e-7, 257, np.inf])
WIDE = np.concatenate([EDGES, A * np.exp2(B * 3)])[:512]


@pytest.mark.parametrize(
    ("name", "source", "target", "count"),
    [
        ("cast_float_half", WIDE, "half", 256),
        ("scalar_half", WIDE, "half", 300),
        ("cast_float_bfloat16_t", WIDE, "bfloat16_t", 256),
        ("scalar_bfloat", WIDE, "bfloat16_t", 300),
        ("cast_half_float", draws("uint16_t").view("f2"), "float", 256),
        ("scalar_float", draws("uint16_t").view("f2"), "float", 300),
        ("cast_int64_t_float", draws("int64_t"), "float", 256),
    ],
)
def test_conversions_round_to_even(run, name, source, target, count):
    with np.errstate(all="ignore"):
        expected = source[:count].astype(TYPES[target])
        begins_with(run(name, source, out=np.zeros(1, TYPES[target]), mode=1), expected)


ROUNDINGS = {
    1: np.rint,
    2: np.floor,
    3: np.ceil,
    4: lambda x: np.trunc(x + np.sign(x) / 2),
    5: np.trunc,
}


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_rounding_modes_and_saturation(run, mode):
    x = np.concatenate([np.float32([0.5, 1.5, -2.5, 300, -300]), (A * 8).round() / 8])[:256]
    whole = ROUNDINGS[mode](x)
    begins_with(run("cast_float_float", x, mode=mode), whole)
    begins_with(run("cast_float_int32_t", x, out=np.zeros(1, "i4"), mode=mode), whole)
    for target, limits in (("int8", (-128, 127)), ("uint8", (0, 255))):
        result = run(f"cast_half_{target}_t", x.astype("f2"), out=np.zeros(1, target), mode=mode)
        begins_with(result, whole.clip(*limits))
    # From 1,024 to 2,048 the halves are the whole numbers.
    near = x + np.float32(1536)
    result = run("cast_float_half", -near, out=np.zeros(1, "f2"), mode=mode)
    begins_with(result, ROUNDINGS[mode](-near))


def test_rounding_to_odd(run):
    x = np.resize(np.float32([1024, 1024.25, 1025.5, -1026.75]), 256)
    result = run("cast_float_half", x, out=np.zeros(1, "f2"), mode=6)
    assert result[:4].tolist() == [1024, 1025, 1025, -1027]


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_int4_and_the_dequantising_scale(library, soc):
    run = Kernels(library, soc)
    packed = run("cast_half_int4b_t", np.float16([1, -2, 9, -9]), out=np.zeros(1, "u1"), mode=1)
    assert packed[:2].tolist() == [0xE1, 0x87]
    assert run("cast_int4b_t_half", packed, out=np.zeros(1, "f2"))[:4].tolist() == [1, -2, 7, -8]
    assert run("dequantize", np.int32([6, 100000]), out=np.zeros(1, "f2"))[:2].tolist() == [
        1.5,
        24992,
    ]


def test_strides_count_blocks(run):
    expected = np.zeros(512, "f4")
    for repeat in range(3):
        for block, lane in (divmod(element, 8) for element in range(20)):
            total = A[64 * repeat + 8 * block + lane] + B[8 * repeat + lane]
            expected[128 * repeat + 16 * block + lane] = total
    begins_with(run("strides", A, B), expected)


def test_masks(run):
    assert np.flatnonzero(run("bit_mask", HALVES)).tolist() == [0, 2, 127, 128, 130, 255]
    assert np.flatnonzero(run("stored_mask", HALVES)).tolist() == [1, 64]
    begins_with(run("counter_mask", A), abs(np.r_[A[:64], np.zeros(64), A[64:70]]))


@pytest.mark.parametrize(("soc", "count"), [("A2", 128), ("950", 70)])
def test_a_count_ends_counter_mode_except_on_the_950(library, soc, count):
    begins_with(Kernels(library, soc)("mask_after_count", A), abs(A[:count]))


def test_repeats_see_each_other_and_a_count_reads_ahead(run):
    begins_with(run("accumulate", WHOLE), WHOLE.reshape(8, 64).sum(0))
    np.testing.assert_array_equal(run("overlap", A, out=B)[64:320], B[:256] + 1)


@pytest.mark.parametrize(
    ("mode", "name"),
    list(enumerate(["less", "greater", "equal", "less_equal", "greater_equal", "not_equal"])),
)
def test_comparisons(run, mode, name):
    a, b = np.where(A > 5, np.nan, WHOLE), B.round()
    expected = np.packbits(getattr(np, name)(a, b)[:256], bitorder="little")
    begins_with(run("compare", a, b, np.zeros(1, "u1"), mode=mode), expected)


@pytest.mark.parametrize(
    ("soc", "count", "rules"), [("A2", 64, ["kernel.dropped-tail"]), ("950", 72, [])]
)
def test_only_the_950_compares_a_tail(library, soc, count, rules):
    result = Kernels(library, soc)("compare_tail", A, out=np.zeros(1, "u1"), rules=rules)
    begins_with(result, np.packbits(A[:count] > 0, bitorder="little"))


def test_select(run):
    bits = np.unpackbits(B.view("u1"), bitorder="little")[:256]
    begins_with(run("select", A, B, mode=2), np.where(bits, A[:256], B[:256]))
    begins_with(run("select", A, B, mode=0), np.where(np.tile(bits[:64], 4), A[:256], B[:256]))
    begins_with(run("select_scalar", A, B), np.where(bits, A[:256], 9))


def test_a_sum_goes_pairwise_in_a_repeat_and_then_in_order(run):
    rows = np.r_[A[:300], np.zeros(20, "f4")].reshape(5, 64)
    for _ in range(int(math.log2(64))):
        rows = rows[:, ::2] + rows[:, 1::2]
    total = rows.cumsum()[-1]
    begins_with(run("sum", A), np.float32([0, total, total]))


def test_reductions(run):
    x, rows = WHOLE.clip(-4, 4), WHOLE[:256].reshape(4, 64)
    result = run("extremes", x)
    assert result[:4:2].tolist() == [4, -4]
    assert result.view("u4")[1:4:2].tolist() == [x.argmax(), x.argmin()]
    result = run("whole", WHOLE)
    assert result[:8:2].tolist() == rows[:, :50].sum(1).tolist()
    assert result[8:16:2].tolist() == rows.max(1).tolist()
    assert result.view("u4")[9:16:2].tolist() == rows.argmax(1).tolist()
    assert result[16:20].tolist() == rows.min(1).tolist()
    begins_with(run("parts", A), np.r_[A[:128].reshape(16, 8).max(1), A[:128:2] + A[1:128:2]])


def test_calls_made_of_others(run):
    rows, gap = WHOLE[:64].reshape(4, 16)[:, :13], np.zeros(4)
    begins_with(run("axes", WHOLE), np.r_[rows.sum(1), gap, rows.max(1), gap, rows.sum(0)])
    begins_with(run("operators", A, B), A * B - A)
    begins_with(run("less", A, B, np.zeros(1, "u1")), np.packbits(A < B, bitorder="little"))


def test_gathers(run):
    words, places = draws("uint32_t"), draws("uint32_t", 1) % 500
    begins_with(run("gather", words, places * 4), words[places[:300] + 2])
    for pattern, kept in {2: A[1:128:2], 5: A[2:128:4], 7: A[:128]}.items():
        result = run("gather_mask", A, mode=pattern)
        begins_with(result[:200], kept)
        assert result[200] == kept.size
    kept = words[:100][np.unpackbits(words.view("u1"), bitorder="little")[:100] == 1]
    begins_with(run("gather_bits", words)[:200], kept)


def test_broadcasts_and_transposes(run):
    begins_with(run("brcb", A), A[:16].repeat(8))
    begins_with(run("broadcast", A), np.r_[A[:5].repeat(8), np.tile(A[:8], 5)])
    begins_with(run("transpose", HALVES), HALVES[:256].reshape(16, 16).T)
    begins_with(run("transpose_float", A), A[:128].reshape(16, 8).T)


@pytest.mark.parametrize("c_type", ["float", "half"])
@pytest.mark.parametrize("group", [32, 128])
def test_sorting_is_stable_and_descending(run, c_type, group):
    x = WHOLE[:128].astype(TYPES[c_type])
    places = np.lexsort([-x, np.arange(128) // group])
    result = run(f"sort_{c_type}", x, mode=group == 128)
    assert result[:128].tolist() == x[places].tolist()
    assert result.view("u4")[128:256].tolist() == places.tolist()


@pytest.mark.parametrize("stops_early", [False, True])
def test_merging(run, stops_early):
    scores = -np.sort(WHOLE[:128].reshape(4, 32)).ravel()
    pairs = np.stack([scores, np.arange(128, dtype="f4")], 1)
    lists = [range(20), range(32, 37), range(64, 96)]
    order = sorted(np.concatenate(lists).tolist(), key=lambda place: -scores[place])
    if stops_early:
        order = order[: 1 + min(order.index(each[-1]) for each in lists)]
    result = run("merge", pairs.ravel(), mode=stops_early)
    begins_with(result[:200], pairs[order])
    begins_with(result[200:], np.bincount(np.array(order) // 32) * stops_early)


def test_functions_of_rows(run):
    rows, result = A[:64].reshape(4, 16)[:, :13].astype("f8"), run("softmax", A)
    highest = rows.max(1, keepdims=True)
    begins_with(result[:64], np.pad(special.softmax(rows, 1), [(0, 0), (0, 3)]), 1e-6)
    begins_with(result[64:96], np.exp(rows - highest).sum(1).repeat(8), 1e-6)
    begins_with(result[96:128], highest.repeat(8))
    begins_with(result[128:144], special.softmax(A[:16].reshape(2, 8).astype("f8"), 1), 1e-6)
    begins_with(result[144:], rows.mean(1), 1e-6)
    begins_with(run("swish", A), A[:300] * special.expit(A[:300].astype("f8") / 2), 1e-6)


def test_scalar_functions(run):
    x = np.float32([1024, 1024.25, 1025.5, -1026.5])
    expected = [1024, 1025, 1025, -1027, 1024, 1024, 1026, -1027, *abs(x)]
    begins_with(run("scalar_cast", x), np.float32(expected))


def test_buffers_without_a_queue(run):
    begins_with(run("allocator", A, B), np.r_[B[:8], (196_608 - 4 * BYTES) / 4])


@pytest.mark.parametrize("mode", range(6))
def test_what_the_950_takes_and_a2_does_not(library, mode):
    x = np.zeros(1, "i4")
    Kernels(library, "A2")("beyond", x, mode=mode, rules=["kernel.product-limit"])
    Kernels(library, "950")("beyond", x, mode=mode)


def test_copies_with_gaps_and_padding(run):
    begins_with(run("copy_rows", A), np.pad(A[:72].reshape(3, 24)[:, :16], [(0, 0), (0, 16)]))
    rows = [9, *A[:3], *[9] * 4, *[0] * 8, 9, *A[4:7], *[9] * 4, *[0] * 8, *A[:3], *[A[0]] * 5]
    begins_with(run("pad_in", A), np.float32(rows))
    begins_with(run("pad_out", A), np.float32([*A[:3], 0, *A[16:19]]))


def test_atomic_writes(run):
    x = WHOLE.astype("i4")
    begins_with(run("atomic", x), 5 * x[:304])
    begins_with(run("atomic", x, mode=1), x[:304].clip(0))


def test_blocks_meet_at_a_barrier_if_there_are_cores_for_all(run):
    assert run("barrier", np.zeros(1, "i4"), mode=40)[100:140].tolist() == [820] * 40
    run("barrier", np.zeros(1, "i4"), mode=41, rules=["kernel.barrier"], status=507035)
    assert "there are no more cores" in run.acl.findings[0]["message"]


def test_a_block_that_polls_lets_the_others_run(run):
    assert run("poll", np.zeros(1, "i4"))[:2].tolist() == [77, 78]


def test_a_device_address_may_be_kept_in_memory(run):
    address = run.acl.upload(np.int32([1, 42]))
    assert run("indirect", np.uint64([address]), out=np.zeros(1, "i4"))[0] == 42


def test_printing(run, capfd):
    run("print", np.float16([1, 2.5, -3]))
    ctypes.CDLL(None).fflush(None)
    lines = (
        "block {0} has 2.5\nDumpTensor: desc=7, block={0}, position=UB, dump_size=3\n[1, 2.5, -3]\n"
    )
    assert capfd.readouterr().out == lines.format(0) + lines.format(1)


@pytest.mark.parametrize("mode", [0, 2, 3, 4], ids=["recursion", "wild", "assertion", "assert"])
def test_a_crash_fails_its_task_and_the_next_kernel_runs(run, mode):
    run("crash", np.int32([1, 0]), mode=mode, rules=["kernel.crash"], status=507035)
    assert run.acl.findings[0]["location"].startswith(f"{SOURCE}:")
    begins_with(run("Abs", A, rules=["kernel.crash"]), abs(A[:300]))


def test_a_raw_pointer_that_overruns_harms_nothing(run):
    run("raw_overrun", np.zeros(1, "i4"), rules=["kernel.gm-overrun"])


@pytest.mark.parametrize("size", [BYTES, 1 << 20])
@pytest.mark.parametrize(
    ("soc", "allocator", "excess", "is_allowed"),
    [
        ("A2", "aclrtMalloc", 32, True),
        ("A2", "aclrtMalloc", 36, False),
        ("A2", "aclrtMallocAlign32", 4, False),
        ("950", "aclrtMalloc", 4, False),
    ],
)
def test_a_kernel_may_use_the_padding_that_its_allocator_promises(
    library, size, soc, allocator, excess, is_allowed
):
    run = Kernels(library, soc)
    out, given = run.acl.make(allocator, size, 0), run.acl.upload(A)
    run.acl.ok("aclrtMemset", out, size, 0, size)
    assert run.launch("far_element", given, given, out, mode=(size + excess) // 4 - 1) == 0
    assert run.acl.rules == ([] if is_allowed else ["kernel.gm-overrun", "kernel.gm-overread"])
    assert (run.acl.download(out, 1, "i4")[0] == 7) == is_allowed


def test_raw_writes_count_even_if_they_change_nothing(run):
    fresh = run.acl.malloc(32)
    assert run.launch("raw_zeros", 0, 0, fresh) == 0
    assert (run.acl.download(fresh, 8, "f4").tolist(), run.acl.rules) == ([0] * 8, [])


def test_a_pointer_to_the_host_is_named_when_the_kernel_follows_it(run):
    host = np.ones(8, "f4")
    assert run.launch("raw_zeros", 0, 0, host.ctypes.data) == 507035
    assert run.acl.findings[0]["detail"] == "pointer 1 of the launch points into host memory"
    assert host.all()


def test_the_checkers_see_a_launch(library):
    run = Kernels(library, "A2")
    x, fresh = run.acl.upload(A), run.acl.malloc(BYTES)
    library.run_Abs(*map(ctypes.c_void_p, (fresh, x, x)), 0)
    run.acl.download(x, 8, "f4")
    assert run.acl.rules == ["memory.uninitialized", "stream.missing-sync"]


def test_padding_that_the_program_allocated_need_not_be_written(run):
    x, padded = run.acl.upload(A), run.acl.malloc(BYTES)
    run.acl.ok("aclrtMemset", padded, BYTES, 0, BYTES - 28)
    assert (run.launch("Abs", padded, x, x), run.acl.rules) == (0, [])


def test_the_time_limit_holds_while_the_kernel_looks_for_memory(library):
    run = Kernels(library, "A2", kernel_seconds=1)
    run("stray_forever", np.zeros(1, "i4"), rules=["kernel.timeout"], status=507035)
