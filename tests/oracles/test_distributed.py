"""Each fused operator on several ranks, against PyTorch's steps on all their inputs."""

import ctypes
import re
import time

import numpy as np
import pytest
import torch
from support.headers import operator_parameters
from support.library import H2D, int64s
from support.ranks import WAIT_FAILS, config, run_ranks, words

HALF, BF16, E4M3, E8M0 = torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e8m0fnu
NAMES = {HALF: "FLOAT16", BF16: "BF16", E4M3: "FLOAT8_E4M3FN", E8M0: "FLOAT8_E8M0"}
NAMES |= {torch.float32: "FLOAT", torch.bool: "BOOL"}
NAMES |= {each: str(each)[6:].upper() for each in (torch.int8, torch.int32, torch.int64)}
USUAL = {"reduceOp": "sum", "streamMode": 1, "commMode": "ai_cpu", "groupTp": ""}
SIZE, M, K, N = 2, 128, 256, 32


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain(name):
    """The versions spell one parameter in several ways."""
    name = re.sub("(Optional|(?<!gather)(?<!^x)Out)$", "", name)
    spellings = {"dequantScale": "x2Scale", "pertokenScale": "x1Scale", "groupEp": "group"}
    return (spellings | {"assistInfoForCombine": "expandIdx", "xOut": "x"}).get(name, name)


class Placed:
    """A tensor on a rank's device. PyTorch's threads do not survive a fork, so NumPy moves it."""

    def __init__(self, tensor):
        self.like, self.strides = tensor, getattr(tensor, "given_strides", None)
        if getattr(tensor, "is_turned", False):
            self.strides, tensor = (1, len(tensor)), tensor.T
        self.data = (
            tensor.contiguous().view(torch.uint8).numpy() if tensor.numel() else np.uint8([])
        )

    def on(self, rank):
        self.address = self.data.size and rank.malloc(self.data.size)
        written = self.data[: getattr(self.like, "written_rows", None)]
        rank.ok("aclrtMemcpy", self.address, written.size, written.ctypes.data, written.size, H2D)
        return rank.describe(self.address, self.like.shape, NAMES[self.like.dtype], self.strides)


def turned(matrix):
    """It is passed as a transposed view."""
    matrix.is_turned = True
    return matrix


def call(rank, operator, parameters, arguments):
    name = ctypes.create_string_buffer(128)
    rank.ok("HcclGetCommName", rank.comm, name)
    given, passed = USUAL | {"group": name} | arguments, []
    for parameter, c_type in parameters.items():
        value = given.get(plain(parameter), None if "*" in c_type else 0)
        value = value.on(rank) if isinstance(value, Placed) else value
        if isinstance(value, list):
            value = rank.aclCreateIntArray(int64s(value), len(value))
        passed.append(value.encode() if isinstance(value, str) else value)
    rank.launch(operator, *passed, stream=rank.stream)


def run(operator, inputs, outputs, kind="threads", **settings):
    """Each is a dict for each rank. Returns the outputs, by rank."""
    parameters = operator_parameters()[operator]  # before the fork, so that it is parsed once
    placed = [
        {name: Placed(x) if torch.is_tensor(x) else x for name, x in (a | b).items()}
        for a, b in zip(inputs, outputs, strict=True)
    ]

    def body(rank):
        own = placed[rank.number]
        call(rank, operator, parameters, own)
        status = rank.wait()
        taken = {name: own[name] for name in outputs[rank.number] if own[name].data.size}
        return status or {
            n: rank.download(x.address, x.data.shape, np.uint8) for n, x in taken.items()
        }

    job = run_ranks(body, len(inputs), kind, **settings)
    if job.findings:
        return job
    return [
        {name: torch.from_numpy(data).view(like[name].dtype) for name, data in result.items()}
        for result, like in zip(job.results, outputs, strict=True)
    ]


def assert_close(found, wanted):
    """To two roundings of the dtype, at the size of the largest result."""
    step = torch.finfo(found.dtype).eps if found.dtype.is_floating_point else 0
    slack = 2 * max(step, 1e-6) * float(wanted.abs().max())
    torch.testing.assert_close(found.double(), wanted.double(), rtol=0, atol=slack)


def warns(job, words):
    return set(job.rules) == {"operator.unspecified"} and words in job.findings[0]["message"]


def normal(dtype, *shape):
    return torch.randn(shape).to(dtype)


def small(dtype, *shape):
    return torch.randint(-8, 8, shape).to(dtype)


def scales(*shape, dtype=torch.float32):
    return (torch.rand(shape) / 8 + 0.05).to(dtype)


def spread(grid, *steps):
    for axis, step in enumerate(steps):
        grid = grid.double().repeat_interleave(step, axis)
    return grid


# Each mode gives a rank's operands, and what they stand for on the left and on the right.
def halves(dtype=HALF):
    x1, x2 = normal(dtype, M, K), normal(dtype, K, N)
    return {"x1": x1, "x2": x2}, x1.double(), x2.double()


def per_token():
    x1, x2, left, right = small(torch.int8, M, K), small(torch.int8, K, N), scales(M), scales(N)
    operands = {"x1": x1, "x2": x2, "x1Scale": left, "x2Scale": right}
    return operands, x1.double() * left[:, None], x2.double() * right


def per_channel():
    x1, x2, right = small(torch.int8, M, K), small(torch.int8, K, N), scales(N, dtype=BF16)
    return {"x1": x1, "x2": x2, "x2Scale": right}, x1.double(), x2.double() * right.double()


def per_tensor():
    x1, x2, left, right = normal(E4M3, M, K), normal(E4M3, K, N), torch.tensor([0.3]), scales(1)
    operands = {"x1": x1, "x2": x2, "x1Scale": left, "x2Scale": right}
    return operands, x1.double() * left, x2.double() * right


def per_block():
    x1, x2, left, right = normal(E4M3, M, K), normal(E4M3, K, N), scales(1, 2), scales(2, 1)
    operands = {"x1": x1, "x2": x2, "x1Scale": left, "x2Scale": right}
    operands["groupSize"] = 128 << 32 | 128 << 16 | 128
    return operands, x1.double() * spread(left, M, 128), x2.double() * spread(right, 128, N)


def mx():
    x1, x2 = normal(E4M3, M, K), normal(E4M3, K, N)
    left, right = (2.0 ** torch.randint(-2, 2, (rows, K // 32)) for rows in (M, N))
    operands = {"x1Scale": left.view(M, -1, 2).to(E8M0), "x2Scale": right.view(N, -1, 2).to(E8M0)}
    products = x1.double() * spread(left, 1, 32), x2.double() * spread(right.T, 32, 1)
    return {"x1": x1, "x2": turned(x2), **operands}, *products


def weight_only():
    x1, x2 = normal(HALF, M, K), small(torch.int8, K, N)
    scale, offset = scales(K // 64, N, dtype=HALF), small(HALF, K // 64, N)
    operands = {"antiquantScale": scale, "antiquantOffset": offset, "antiquantGroupSize": 64}
    weight = (x2.double() + spread(offset, 64, 1)) * spread(scale, 64, 1)
    return {"x1": x1, "x2": x2, **operands}, x1.double(), weight


def engine(soc):
    return {"commMode": "ai_cpu" if soc == "950" else "aiv"}


def drawn(mode, addends, size=SIZE):
    """By rank: the operands, both sides, and the sum of the addends."""
    for _ in range(size):
        operands, left, right = mode()
        shapes = {"bias": (N,), "x3": (M, N)}
        added = {name: normal(HALF, *shapes[name]) for name in addends.split()}
        yield operands | added, left, right, sum(each.double() for each in added.values())


SEQUENCE_MODES = [
    ("", halves, "bias", "950"),
    ("V2", halves, "", "A3"),
    ("V2", per_token, "", "A2"),
]
SEQUENCE_MODES += [("V2", mode, "", "950") for mode in (per_tensor, per_block, mx)]


@pytest.mark.parametrize(("version", "mode", "addends", "soc"), SEQUENCE_MODES)
def test_all_gather_matmul(version, mode, addends, soc):
    inputs, lefts, rights, added = zip(*drawn(mode, addends), strict=True)
    rows = torch.cat([each["x1"] for each in inputs])
    outputs = [{"output": normal(HALF, SIZE * M, N), "gatherOut": torch.zeros_like(rows)}] * SIZE
    given = f"aclnnAllGatherMatmul{version}", [x | engine(soc) for x in inputs], outputs
    found = run(*given, soc=soc)
    if mode is mx:
        assert warns(found, "the MX scales of x1")
        found = run(*given)  # for no product in particular
    for result, right, addend in zip(found, rights, added, strict=True):
        assert_close(result["output"], torch.cat(lefts) @ right + addend)
        assert torch.equal(result["gatherOut"].double(), rows.double())


def test_all_gather_matmul_takes_a_weight_with_n_first_before_the_950():
    x1, x2 = normal(HALF, SIZE, M, 40), normal(HALF, N, 40)
    inputs = [{"x1": each, "x2": x2} | engine("A2") for each in x1]
    outputs = [{"output": normal(HALF, SIZE * M, N), "gatherOut": 0 * x1.flatten(0, 1)}] * SIZE
    found = run("aclnnAllGatherMatmulV2", inputs, outputs, soc="A2")
    assert_close(found[0]["output"], x1.flatten(0, 1).double() @ x2.double().T)


def test_the_a2_needs_room_for_the_gathered_rows():
    outputs = [{"output": normal(HALF, SIZE * M, N), "gatherOut": normal(HALF, 0)}] * SIZE
    job = run("aclnnAllGatherMatmulV2", [halves()[0] | engine("A2")] * SIZE, outputs, soc="A2")
    assert warns(job, "gatherOut is empty")


@pytest.mark.parametrize(("mode", "soc"), [(per_tensor, "950"), (per_token, "A2")])
def test_only_the_950_scales_the_bias_of_a_scattered_product(mode, soc):
    (operands, left, right), bias = mode(), 20 * torch.randn(N)
    inputs = [operands | engine(soc) | {"bias": bias}] * SIZE
    outputs = [{"output": normal(HALF, M // SIZE, N)}] * SIZE
    found = run("aclnnMatmulReduceScatterV2", inputs, outputs, soc=soc)
    added = bias * operands["x1Scale"] * operands["x2Scale"] if soc == "950" else bias
    assert_close(torch.cat([each["output"] for each in found]), SIZE * (left @ right + added))


@pytest.mark.parametrize("operator", ["AllGatherMatmulV2", "MatmulReduceScatterV2"])
@pytest.mark.parametrize("soc", ["950", "A2"])
def test_the_cube_cuts_off_the_scales_of_gathered_and_scattered_products(operator, soc):
    dtype, scale = E4M3 if soc == "950" else torch.int8, torch.tensor([1 + 3 * 2**-12])
    given = {"x1": torch.eye(SIZE, K).to(dtype), "x2": torch.ones(K, N).to(dtype)} | engine(soc)
    if soc == "950":
        given |= {"x1Scale": scale, "x2Scale": torch.ones(1)}
    else:
        given["x2Scale"] = scale.view(torch.int32).long().repeat(N)
    rows, total = (SIZE * SIZE, 1) if "Gather" in operator else (1, SIZE)
    outputs = {"output": normal(HALF, rows, N)}
    outputs |= {"gatherOut": normal(dtype, rows, K)} if "Gather" in operator else {}
    found = run(f"aclnn{operator}", [given] * SIZE, [outputs] * SIZE, soc=soc)
    assert (found[0]["output"] == total).all()  # the whole scale would round up


def test_the_a2_scatters_sums_whatever_the_shapes_and_the_reduction_say():
    (operands, left, right), bias = per_token(), torch.randn(N)
    operands |= {name: operands[name].view(2, -1) for name in ("x1Scale", "x2Scale")}
    inputs = [operands | engine("A2") | {"bias": bias[:, None], "reduceOp": "max"}] * SIZE
    given = "aclnnMatmulReduceScatterV2", inputs, [{"output": normal(HALF, 4, 16, N)}] * SIZE
    assert warns(run(*given, soc="A2"), "always sums")
    found = torch.cat([each["output"] for each in run(*given, soc="A2", checks="none")])
    assert_close(found.view(M, N), SIZE * (left @ right + bias))


def test_the_a2_drops_a_bias_beside_packed_scales_alone():
    packed = torch.full((N,), 0.125).view(torch.int32).long()
    given = per_channel()[0] | engine("A2") | {"x2Scale": packed, "bias": torch.ones(N)}
    outputs = [{"output": normal(HALF, M // SIZE, N)}] * SIZE
    job = run("aclnnMatmulReduceScatterV2", [given] * SIZE, outputs, soc="A2")
    assert warns(job, "the bias is left out")


@pytest.mark.parametrize(("version", "mode", "addends", "soc"), SEQUENCE_MODES)
def test_matmul_reduce_scatter(version, mode, addends, soc):
    ranks = list(drawn(mode, addends, 4))
    outputs = [{"output": normal(HALF, M // 4, N)}] * 4
    inputs = [each[0] | engine(soc) for each in ranks]
    found = run(f"aclnnMatmulReduceScatter{version}", inputs, outputs, soc=soc)
    total = sum(left @ right + addend for _, left, right, addend in ranks)
    assert_close(torch.cat([each["output"] for each in found]), total)


@pytest.mark.parametrize(
    ("operator", "mode", "addends", "dtype"),
    [
        ("MatmulAllReduce", halves, "bias", HALF),
        ("MatmulAllReduceV2", halves, "bias x3", HALF),
        ("MatmulAllReduceV3", lambda: halves(BF16), "", BF16),
        ("QuantMatmulAllReduce", per_channel, "", BF16),
        ("QuantMatmulAllReduceV2", per_token, "x3", HALF),
        ("QuantMatmulAllReduceV3", per_token, "", HALF),
        ("QuantMatmulAllReduceV4", per_block, "x3", HALF),
        ("QuantMatmulAllReduceV5", mx, "", torch.float32),
        ("WeightQuantMatmulAllReduce", weight_only, "bias x3", HALF),
        ("WeightQuantMatmulAllReduceV2", weight_only, "", HALF),
    ],
)
def test_matmul_all_reduce(operator, mode, addends, dtype):
    ranks = list(drawn(mode, addends))
    found = run(f"aclnn{operator}", [r[0] for r in ranks], [{"output": normal(dtype, M, N)}] * SIZE)
    for result in found:
        assert_close(result["output"], sum(left @ right + added for _, left, right, added in ranks))


def test_the_950_takes_a_column_of_scales_for_one_scale():
    operands, left, _ = per_token()
    name, outputs = "aclnnQuantMatmulAllReduceV5", [{"output": normal(HALF, M, N)}] * SIZE
    found = run(name, [operands | {"x2Scale": torch.tensor([[0.25]])}] * SIZE, outputs, soc="950")
    assert_close(found[0]["output"], SIZE * left @ operands["x2"].double() / 4)
    as_views = {"x2": turned(operands["x2"].clone()), "x2Scale": scales(1, N)}
    as_views["x2Scale"].given_strides = 1, 1
    for column in {"x2Scale": scales(N, 1)}, as_views:
        assert warns(run(name, [operands | column] * SIZE, outputs, soc="950"), "as a column")


def test_sums_that_travel_as_int8_with_an_integer_bias():
    first, second = torch.full((N,), 0.125, dtype=HALF), torch.full((N,), 0.25, dtype=HALF)
    inputs, sent = [], 0
    for operands, left, right, _ in drawn(per_token, ""):
        bias = 10 * small(torch.int32, N)
        own = left @ right + bias * operands["x1Scale"][:, None] * operands["x2Scale"]
        sent += (own.half() / first).round().clamp(-128, 127)
        inputs.append(
            operands | {"bias": bias, "commQuantScale1": first, "commQuantScale2": second}
        )
    outputs = [{"output": normal(HALF, M, N)}] * SIZE
    found = run("aclnnQuantMatmulAllReduceV3", inputs, outputs, "processes", schedule="late")
    assert_close(found[0]["output"], (sent / 2).round() * second)


@pytest.mark.parametrize("dtype", [HALF, BF16])
def test_sums_are_rounded_to_16_bits_before_they_travel_as_int8(dtype):
    x1, x2 = small(torch.int8, SIZE, M, K), small(torch.int8, SIZE, K, N)
    first, second = (3 + torch.rand(N)).to(dtype), (5 + torch.rand(N)).to(dtype)
    given = {"x1Scale": torch.full((M,), 0.5), "commQuantScale1": first, "commQuantScale2": second}
    given["x2Scale"] = torch.full((N,), 0.875, dtype=BF16 if dtype == BF16 else torch.float32)
    inputs = [given | {"x1": left, "x2": right} for left, right in zip(x1, x2, strict=True)]
    found = run("aclnnQuantMatmulAllReduceV3", inputs, [{"output": normal(dtype, M, N)}] * SIZE)
    stored = (x1.float() @ x2.float() * 0.4375).to(dtype).float()
    sent = (stored / first).half().round().clamp(-128, 127).float().sum(0)
    total = (sent * (first.float() / second)).half().round().clamp(-128, 127)
    assert torch.equal(found[0]["output"], (total.float() * second).to(dtype))


def after_float8(values):
    groups = values.split(128, -1)
    steps = [each.abs().amax(-1, True) / 448 for each in groups]
    return torch.hstack([(x / s).to(E4M3).float() * s for x, s in zip(groups, steps, strict=True)])


def test_sums_that_travel_as_float8():
    x1, x2 = small(E4M3, SIZE, M, K), small(E4M3, SIZE, K, 160)
    given = {"x1Scale": torch.full((M,), 0.5), "x2Scale": torch.ones(160), "commQuantMode": 1}
    inputs = [given | {"x1": left, "x2": right} for left, right in zip(x1, x2, strict=True)]
    found = run("aclnnQuantMatmulAllReduceV4", inputs, [{"output": torch.ones(M, 160)}] * SIZE)
    wanted = after_float8(sum(map(after_float8, x1.float() @ x2.float() / 2)))
    assert_close(found[1]["output"], wanted)


def test_the_a2_sends_whole_sums_when_asked_for_float8():
    operands, left, right = per_token()
    operands |= dict.fromkeys(("commQuantScale1", "commQuantScale2"), torch.full((N,), 4.0).half())
    inputs, outputs = [operands | {"commQuantMode": 1}] * SIZE, [{"output": normal(HALF, M, N)}]
    found = run("aclnnQuantMatmulAllReduceV4", inputs, outputs * SIZE, soc="A2")
    assert_close(found[0]["output"], SIZE * left @ right)


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_cube_cuts_off_the_scale_of_a_summed_product(is_packed):
    scale = torch.tensor([1 + 2**-10 + 2**-11])  # the last of these bits is dropped
    given = {"x1": small(E4M3, 1, K), "x2": small(E4M3, K, N), "x2Scale": scale}
    given |= {"x2Scale": scale.view(torch.int32).long()} if is_packed else {"x1Scale": scale**0}
    found = run(
        "aclnnQuantMatmulAllReduceV4", [given] * SIZE, [{"output": torch.ones(1, N)}] * SIZE
    )
    wanted = SIZE * given["x1"].float() @ given["x2"].float() * (1 + 2**-10)
    assert torch.equal(found[0]["output"], wanted)


@pytest.mark.parametrize("version", ["V3", "V4"])
def test_only_the_early_sums_take_transposed_tiles(version):
    name, operands = f"aclnnQuantMatmulAllReduce{version}", per_token()[0]
    parameters, operands["output"] = operator_parameters()[name], normal(HALF, M, N)

    def body(rank):
        given = {each: Placed(tensor) for each, tensor in operands.items()}
        given["x2"].on(rank)
        tiles = {"storage": (K // 32, N // 16, 16, 32), "form": 29}  # FRACTAL_NZ
        given["x2"] = rank.describe(given["x2"].address, (K, N), "INT8", (1, K), **tiles)
        call(rank, name, parameters, given)
        return rank.wait()

    job = run_ranks(body, SIZE, "threads", soc="A2")
    assert warns(job, "reads its tiles as rows") if version == "V4" else not job.findings


@pytest.mark.parametrize(("kind", "dtype"), [("", HALF), ("WeightQuant", torch.int8)])
def test_a_product_of_no_depth_sums_the_biases(kind, dtype):
    given = {"x1": normal(HALF, M, 0), "x2": small(dtype, 0, N), "bias": normal(HALF, N)}
    given |= {"antiquantScale": normal(HALF, 3), "antiquantGroupSize": 32 * bool(kind)}
    outputs, soc = [{"output": normal(HALF, M, N)}] * SIZE, "A2" if kind else "950"
    found = run(f"aclnn{kind}MatmulAllReduce", [given] * SIZE, outputs, soc=soc)
    assert_close(found[0]["output"], SIZE * given["bias"].expand(M, N))


@pytest.mark.parametrize("operator", ["AllGatherMatmulV2", "MatmulReduceScatterV2"])
def test_the_a2_ignores_scales_for_halves(operator):
    (operands, left, right), gathers = halves(), "Gather" in operator
    inputs = [operands | engine("A2") | {"x1Scale": scales(3), "x2Scale": scales(N)}] * SIZE
    wanted = (left @ right).repeat(SIZE, 1) if gathers else SIZE * left[: M // SIZE] @ right
    rows = normal(HALF, gathers * SIZE * M, K)
    outputs = [{"output": 0 * wanted.half(), "gatherOut": rows}] * SIZE
    name = f"aclnn{operator}"
    assert set(run(name, inputs, outputs, soc="A2").rules) == {"operator.unspecified"}
    assert_close(run(name, inputs, outputs, soc="A2", checks="none")[0]["output"], wanted)


def test_the_a2_gathers_only_with_a_float16_bias_of_zeros():
    outputs = [{"output": normal(HALF, SIZE * M, N), "gatherOut": normal(HALF, 0)}] * SIZE
    (operands, left, right), name = halves(), "aclnnAllGatherMatmul"
    found = run(name, [operands | {"bias": torch.zeros(N).half()}] * SIZE, outputs, soc="A2")
    assert_close(found[0]["output"][:M], left @ right)
    job = run(name, [operands | {"bias": torch.ones(N).half()}] * SIZE, outputs, soc="A2")
    assert set(job.rules) == {"operator.unspecified"}


def test_fused_ranks_that_disagree_are_a_mismatch():
    inputs = [{"x1": normal(HALF, m, K), "x2": normal(HALF, K, N)} for m in (2, 3)]
    job = run("aclnnMatmulAllReduce", inputs, [{"output": normal(HALF, m, N)} for m in (2, 3)])
    assert (job.rules, job.results) == (["collective.mismatch"], [WAIT_FAILS] * 2)
    assert f"FLOAT16[3,{N}] on rank 1" in job.findings[0]["message"]


def rms_norm(x, gamma):
    return torch.nn.functional.rms_norm(x, gamma.shape, gamma.double(), 0.5)


@pytest.mark.parametrize("place", ["", "Inplace"])
@pytest.mark.parametrize(
    ("kind", "mode", "addends"),
    [("", halves, "bias"), ("Quant", per_channel, ""), ("WeightQuant", weight_only, "bias")],
)
def test_all_reduce_add_rms_norm(place, kind, mode, addends):
    ranks, dtype = list(drawn(mode, addends)), BF16 if kind == "Quant" else HALF
    residual, gamma = 20 * normal(dtype, 2, M // 2, N), normal(dtype, N)
    inputs = [each[0] | {"residual": residual, "gamma": gamma, "epsilon": 0.5} for each in ranks]
    outputs = [dict.fromkeys(("residual" if place else "y", "norm"), residual)] * SIZE
    found = run(f"aclnn{place}{kind}MatmulAllReduceAddRmsNorm", inputs, outputs, soc="A2")[1]
    total = residual + sum(left @ right + added for _, left, right, added in ranks).view(2, -1, N)
    for result, wanted in zip(found.values(), (total, rms_norm(total, gamma)), strict=True):
        assert_close(result, wanted)


def test_the_sum_before_a_norm_overflows_as_float16():
    residual = torch.full((1, 1, N), 60000.0).half()
    given = {"x1": torch.ones(1, 1).half(), "x2": torch.full((1, N), 5000.0).half()}
    given |= {"residual": residual, "gamma": torch.ones(N).half(), "epsilon": 0.5}
    outputs = [dict.fromkeys(("y", "norm"), residual)] * SIZE
    found = run("aclnnMatmulAllReduceAddRmsNorm", [given] * SIZE, outputs, soc="A2")[0]
    assert found["y"].isinf().all()
    assert found["norm"].isnan().all()


def test_the_sum_before_a_norm_may_replace_its_residual():
    name, residual = "aclnnMatmulAllReduceAddRmsNorm", normal(HALF, 1, M, N)
    operands = halves()[0] | {"gamma": normal(HALF, N), "norm": residual}
    parameters = operator_parameters()[name]

    def body(rank):
        given = {each: Placed(tensor) for each, tensor in operands.items()}
        given |= dict.fromkeys(("residual", "y"), Placed(residual).on(rank))
        call(rank, name, parameters, given | {"epsilon": 0.5})
        return rank.wait()

    job = run_ranks(body, SIZE, "threads", soc="A2")
    assert (job.rules, job.results) == ([], [0] * SIZE)


def test_a_norm_takes_a_column_of_scales_for_the_channels():
    x1, x2, scale = normal(HALF, M, K), small(torch.int8, K, N), scales(N, 1, dtype=HALF)
    residual, name = normal(HALF, 1, M, N), "aclnnWeightQuantMatmulAllReduceAddRmsNorm"
    given = {"x1": x1, "x2": turned(x2), "antiquantScale": scale, "antiquantOffset": scale}
    given |= {"residual": residual, "gamma": normal(HALF, N), "epsilon": 0.5}
    found = run(name, [given] * SIZE, [dict.fromkeys(("y", "norm"), residual)] * SIZE, soc="A2")
    row = scale.T.double()
    assert_close(found[0]["y"], residual + SIZE * x1.double() @ ((x2 + row) * row))


@pytest.mark.parametrize("place", ["", "Inplace"])
def test_a_norm_reads_group_scales_as_a_transposed_weight_lies(place):
    operands, left, right = weight_only()
    residual, name = normal(HALF, 1, M, N), f"aclnn{place}WeightQuantMatmulAllReduceAddRmsNorm"
    operands |= {"residual": residual, "gamma": normal(HALF, N), "epsilon": 0.5}
    turned(operands["x2"])
    outputs = [dict.fromkeys((total := "residual" if place else "y", "norm"), residual)] * SIZE
    assert warns(run(name, [operands] * SIZE, outputs, soc="A2"), f"as [{N}, {K // 64}]")
    operands |= {each: operands[each].T for each in ("antiquantScale", "antiquantOffset")}
    found = run(name, [operands] * SIZE, outputs, soc="A2")
    assert_close(found[0][total], residual + SIZE * left @ right)


def by_rows(mode, dtype):
    """With scales as vectors, and the weight as its transpose."""
    operands, left, right = mode()
    if mode is per_token:
        operands |= {name: operands[name].to(dtype) for name in ("x1", "x2")}
    modes = {"x1QuantMode": 3, "x2QuantMode": 2} if mode is per_token else {}
    modes = {"x1QuantMode": 6, "x2QuantMode": 6} if mode is mx else modes
    return operands | modes | {"x2": operands["x2"].T, "transposeX2": True}, left, right


@pytest.mark.parametrize(
    ("operator", "mode", "dtype", "soc"),
    [
        ("MatmulAlltoAll", halves, HALF, "A2"),
        ("MatmulAlltoAllV2", halves, HALF, "A3"),
        ("QuantMatmulAlltoAll", per_token, torch.int8, "A2"),
        ("QuantMatmulAlltoAll", per_token, E4M3, "950"),
        ("QuantMatmulAlltoAllV2", mx, E4M3, "950"),
    ],
)
def test_matmul_all_to_all(operator, mode, dtype, soc):
    inputs, results = [], []
    for _ in range(SIZE):
        operands, left, right = by_rows(mode, dtype)
        bias = 50 * normal(torch.float32 if soc == "950" else HALF, N)
        inputs.append(operands | {"bias": bias})
        if mode is per_token and soc == "950":
            bias = bias * operands["x1Scale"][:, None] * operands["x2Scale"]
        results.append(left @ right + bias)
    found = run(
        f"aclnn{operator}", inputs, [{"output": normal(HALF, SIZE * M, N // SIZE)}] * SIZE, soc=soc
    )
    assert_close(torch.hstack([each["output"] for each in found]), torch.cat(results))


def test_the_950_reads_a_strided_weight_as_dense():
    inputs = {"x1": normal(HALF, M, K), "x2": normal(HALF, K, N)}
    inputs["x2"].given_strides = 0, 1
    outputs = {"output": normal(HALF, SIZE * M, N // SIZE)}
    job = run("aclnnMatmulAlltoAll", [inputs] * SIZE, [outputs] * SIZE, soc="950")
    assert set(job.rules) == {"operator.unspecified"}


@pytest.mark.parametrize("kind", ["", "WeightQuant"])
def test_a_strided_weight_before_a_norm_is_read_as_dense(kind):
    inputs = {"x1": normal(HALF, M, K), "x2": small(torch.int8 if kind else HALF, K, N)}
    inputs["x2"].given_strides = 0, 1
    inputs |= dict.fromkeys(["gamma", "antiquantScale"], scales(N, dtype=HALF))
    inputs |= {"residual": normal(HALF, 1, M, N), "epsilon": 0.5}
    outputs = dict.fromkeys(["y", "norm"], inputs["residual"])
    job = run(f"aclnn{kind}MatmulAllReduceAddRmsNorm", [inputs] * SIZE, [outputs] * SIZE, soc="A2")
    assert warns(job, "x2 has strides [0, 1]")


def test_only_the_950_reads_a_strided_scale_as_dense():
    inputs, left, _ = per_token()
    inputs["x2Scale"].given_strides = (0,)
    given = "aclnnQuantMatmulAllReduceV2", [inputs] * SIZE, [{"output": normal(HALF, M, N)}] * SIZE
    assert warns(run(*given, soc="950"), "dequantScale has strides [0]")
    wanted = SIZE * left @ inputs["x2"].double() * inputs["x2Scale"][0]
    assert_close(run(*given, soc="A2")[0]["output"], wanted)


def in_words(values):
    nibbles = (values.int() & 15).unflatten(-1, (-1, 8))
    return (nibbles << torch.arange(0, 32, 4)).sum(-1).int()


@pytest.mark.parametrize(("version", "mode"), [("", halves), ("V2", halves), ("V2", mx)])
def test_all_to_all_matmul(version, mode):
    """The ranks hold the two halves of the depth of x1."""
    (operands, left, right), bias = by_rows(mode, HALF), torch.randn(N)
    shares = {name: operands[name].chunk(SIZE, 1) for name in ("x1", "x1Scale") if name in operands}
    inputs = [operands | {"bias": bias} | {x: y[r] for x, y in shares.items()} for r in range(SIZE)]
    outputs = {"output": normal(HALF, M // SIZE, N), "alltoAllOut": operands["x1"][: M // SIZE]}
    name = f"aclnnAlltoAll{'Quant' * (mode is mx)}Matmul{version}"
    found = run(name, inputs, [outputs] * SIZE)
    assert_close(torch.cat([each["output"] for each in found]), left @ right + bias)
    assert torch.equal(torch.cat([x["alltoAllOut"].float() for x in found]), operands["x1"].float())


@pytest.mark.parametrize("kind", ["W8", "W4", "A4W4", "FP8"])
def test_all_to_all_matmul_with_scales_for_tokens(kind):
    x, weight, by_column = normal(HALF, M, K), small(torch.int8, N, K), scales(N)
    given = {"x2": weight, "x2Scale": by_column, "x1QuantMode": 7, "x2QuantMode": 2}
    given |= {"transposeX2": True, "bias": (bias := 20 * torch.randn(N))}
    if "W4" in kind:
        given["x2"] = in_words(weight)
    if kind == "A4W4":
        values, by_row = small(torch.int8, M, K), scales(M, 1)
        x, given = in_words(values), given | {"x1Scale": by_row[:, 0], "x1QuantMode": 3}
    elif kind == "FP8":
        given |= {"x2": weight.to(E4M3), "x1QuantDtype": 35}
        by_row = x.float().abs().amax(1, True) * (torch.ones(1) / 57344)
        values, bias = (x / by_row).to(torch.float8_e5m2), bias * by_row * by_column
    else:
        given["x1Scale"] = scales(K, dtype=HALF)
        smooth = x.float() * given["x1Scale"]
        by_row = smooth.abs().amax(1, True) / (127 if kind == "W8" else 7)
        values = (smooth / by_row).round()
    inputs = [given | {"x1": each} for each in x.chunk(SIZE, 1)]
    outputs = [{"output": normal(HALF, M // SIZE, N), "alltoAllOut": 0 * x[: M // SIZE]}] * SIZE
    found = run("aclnnAlltoAllQuantMatmul", inputs, outputs, soc="950" if kind == "FP8" else "A2")
    wanted = values.double() @ weight.double().T * by_row * by_column + bias
    assert_close(torch.cat([each["output"] for each in found]), wanted)
    assert torch.equal(torch.cat([each["alltoAllOut"] for each in found]), x)
    if kind == "FP8":
        inputs = [each | {"x2Offset": scales(N)} for each in inputs]
        assert warns(run("aclnnAlltoAllQuantMatmul", inputs, outputs), "is reserved")
    else:  # the A2 takes columns of scales too
        columns = {name: given[name][:, None] for name in ("x1Scale", "x2Scale")}
        inputs = [each | columns for each in inputs]
        found = run("aclnnAlltoAllQuantMatmul", inputs, outputs, soc="A2")
        assert_close(torch.cat([each["output"] for each in found]), wanted)


def quantised_before_the_identity(x, soc, given, **settings):
    """The output is what is left of x."""
    weight = torch.eye(x.shape[1]).to(E4M3 if soc == "950" else torch.int8)
    usual = {"x2": weight, "x2Scale": torch.ones(len(weight)), "x1QuantDtype": 36}
    usual |= {"x1QuantMode": 7, "x2QuantMode": 2}
    inputs = [usual | given | {"x1": each} for each in x.chunk(SIZE, 1)]
    outputs = [{"output": 0 * x[: len(x) // SIZE]}] * SIZE
    found = run("aclnnAlltoAllQuantMatmul", inputs, outputs, soc=soc, **settings)
    return torch.cat([each["output"] for each in found]) if type(found) is list else found


@pytest.mark.parametrize("soc", ["A2", "950"])
def test_exchanged_tokens_break_ties_as_the_kernels_do(soc):
    peaks = torch.arange(1.0, 65.0)[:, None]
    ties = torch.tensor([1, 0.5] if soc == "A2" else [64, 3]).repeat(8)  # 63.5; 21 of 448
    x = (peaks * ties).half()
    largest = x.float().amax(1, True)
    if soc == "A2":
        steps = largest / torch.full_like(largest, 127)
        values = (x * (torch.full_like(largest, 127) / largest)).round()
    else:
        steps = largest * (torch.ones(1) / 448)
        values = (x / steps).to(E4M3).float()
    assert torch.equal(quantised_before_the_identity(x, soc, {}), (values * steps).half())


def test_the_950_divides_an_exchanged_token_of_zeros_by_zero():
    x = torch.zeros(SIZE, 16).half()
    assert warns(quantised_before_the_identity(x, "950", {}), "a token is all zeros")
    for soc in "A2", "950":
        assert torch.equal(quantised_before_the_identity(x, soc, {}, checks="none"), x)


def test_the_a2_smooths_exchanged_tokens_only_in_mode_7():
    x = torch.full((SIZE, 16), 127.0).half()
    given = x, "A2", {"x1Scale": scales(16, dtype=HALF), "x1QuantMode": 0}
    assert warns(quantised_before_the_identity(*given), "smooths only in mode 7")
    assert torch.equal(quantised_before_the_identity(*given, checks="none"), x)


@pytest.mark.parametrize("version", ["", "V2"])
def test_rows_go_to_their_experts_and_back(version):
    counts = torch.tensor([[1, 0, 2, 3], [2, 0, 1, 6]])  # by rank and expert; a rank has two
    tokens = [normal(HALF, int(each.sum()), 8).split(each.tolist()) for each in counts]
    weights, shared, shared_weight = normal(HALF, 4, 8, 8), normal(HALF, 3, 5), normal(HALF, 2, 5)
    common = {"epWorldSize": SIZE, "mmX": shared, "mmWeight": shared_weight, "transMmWeight": True}
    inputs, outputs, held = [], [], []
    for rank, own in enumerate((slice(0, 2), slice(2, 4))):
        held.append([(e, tokens[r][e]) for e in range(4)[own] for r in range(SIZE)])
        sent, received = counts[rank].tolist(), counts[:, own].flatten().tolist()
        inputs.append(common | {"gmmX": torch.cat(tokens[rank]), "gmmWeight": weights[own]})
        inputs[-1] |= {"sendCounts": sent, "recvCounts": received, "permuteOutFlag": True}
        outputs.append(dict.fromkeys(("gmmY", "permuteOut"), normal(HALF, sum(received), 8)))
        outputs[-1]["mmY"] = normal(HALF, 3, 2)
    name = f"aclnnAlltoAllvGroupedMatMul{version}"
    for rank, found in enumerate(run(name, inputs, outputs)):
        assert torch.equal(found["permuteOut"], torch.cat([x for _, x in held[rank]]))
        assert_close(
            found["gmmY"], torch.cat([x.double() @ weights[e].double() for e, x in held[rank]])
        )
        assert_close(found["mmY"], shared.double() @ shared_weight.double().T)
    wrong = [inputs[0] | {"recvCounts": [2, 0, 1, 0]}, inputs[1]]
    assert "collective.mismatch" in run(name, wrong, outputs).rules

    for rank, each in enumerate(inputs):
        outputs[rank] = {"y": 0 * each["gmmX"], "mmY": normal(HALF, 3, 2)}
        each |= {"gmmX": torch.cat([x for _, x in held[rank]]), "transGmmWeight": True}
        each |= {"sendCounts": each["recvCounts"], "recvCounts": each["sendCounts"]}
    for rank, found in enumerate(run(f"aclnnGroupedMatMulAlltoAllv{version}", inputs, outputs)):
        wanted = [x.double() @ weights[e].double().T for e, x in enumerate(tokens[rank])]
        assert_close(found["y"], torch.cat(wanted))


def test_a_card_counts_the_rows_of_only_32_experts():
    counts = [1] * (SIZE * 33)
    given = {"gmmX": normal(HALF, len(counts), 8), "gmmWeight": normal(HALF, 33, 8, 8)}
    given |= {"epWorldSize": SIZE, "sendCounts": counts, "recvCounts": counts}
    outputs = [{"gmmY": 0 * given["gmmX"]}] * SIZE
    job = run("aclnnAlltoAllvGroupedMatMul", [given] * SIZE, outputs, soc="950")
    assert warns(job, "has 33 experts")


@pytest.mark.parametrize("operator", ["AllReduce", "ReduceScatter"])
@pytest.mark.parametrize(("dtype", "group"), [(torch.int8, 128), (E4M3, 32)])
def test_sums_of_quantised_tensors(operator, dtype, group):
    x, steps = (
        small(dtype, SIZE, 2, 2, 1024),
        2.0 ** torch.randint(-3, 3, (SIZE, 2, 2, 1024 // group)),
    )
    stored = steps if group == 128 else steps.unflatten(-1, (-1, 2)).to(E8M0)
    inputs = [{"x": x[rank], "scales": stored[rank]} for rank in range(SIZE)]
    total = (x.double() * steps.repeat_interleave(group, -1)).sum(0)
    wanted = [total] * SIZE if operator == "AllReduce" else list(total)
    found = run(f"aclnnQuant{operator}", inputs, [{"output": 0 * wanted[0].float()}] * SIZE)
    assert all(torch.equal(x["output"].double(), y) for x, y in zip(found, wanted, strict=True))


@pytest.mark.parametrize("operator", ["aclnnDistributeBarrier", "aclnnDistributeBarrierV2"])
def test_a_barrier_waits_for_every_rank(operator):
    parameters = operator_parameters()[operator]

    def body(rank):
        if rank.number:
            time.sleep(0.05)
            (rank.folder / "late").touch()
        call(rank, operator, parameters, {"xRef": Placed(x), "worldSize": SIZE})
        return rank.wait(), (rank.folder / "late").exists()

    x = torch.ones(1)
    assert run_ranks(body, SIZE) == ([(0, True)] * SIZE, [])


def test_a_barrier_refuses_to_leave_ranks_out():
    given = {"xRef": torch.ones(1), "worldSize": SIZE, "elasticInfo": torch.ones(8).int()}
    assert (
        "emulator.unsupported" in run("aclnnDistributeBarrierV2", [given] * SIZE, [{}] * SIZE).rules
    )


TOKENS, HIDDEN, CHOICES, PER_RANK = 5, 1024, 2, 2


class Layer:
    """Expert e multiplies by e + 1, and the shared one by -1. Three special ids follow."""

    def __init__(self, size, shared_ranks=0, specials=0, masks=False, dtype=HALF, hidden=HIDDEN):
        self.size, self.shared_ranks, self.hidden = size, shared_ranks, hidden
        self.spare_counts = 0
        self.routed = (size - shared_ranks) * PER_RANK
        self.x = normal(dtype, size, TOKENS, hidden)
        self.ids = (
            torch.rand(size, TOKENS, self.routed + 3 * specials).argsort()[..., :CHOICES].int()
        )
        self.weights = torch.rand(size, TOKENS, CHOICES)
        self.mask = torch.rand(size, TOKENS, CHOICES) < (0.7 if masks else 2)
        self.common = [
            {"expertIds": self.ids[r], "expertScales": self.weights[r], "epRankId": r}
            | {"epWorldSize": size, "moeExpertNum": self.routed, "sharedExpertNum": 1}
            | {"sharedExpertRankNum": shared_ranks}
            | dict.fromkeys(("zeroExpertNum", "copyExpertNum", "constExpertNum"), specials)
            | ({"xActiveMask": self.mask[r]} if masks else {})
            for r in range(size)
        ]

    def held_by(self, rank):
        """For each of its experts: the id, or -1 for the shared one, and the tokens that come."""
        if rank < self.shared_ranks:
            is_own = torch.arange(self.size) % self.shared_ranks == rank
            return [(-1, self.x[self.mask.any(2) & is_own[:, None]])]
        ids = [(rank - self.shared_ranks) * PER_RANK + at for at in range(PER_RANK)]
        return [(e, self.x[((self.ids == e) & self.mask).any(2)]) for e in ids]

    def dispatch(
        self, version, dtype=HALF, scale=(torch.float32, 1), soc="950", checks="all", **arguments
    ):
        inputs = [each | {"x": x} | arguments for each, x in zip(self.common, self.x, strict=True)]
        rows = self.size * TOKENS * CHOICES
        outputs = [
            {
                "expandX": normal(dtype, rows, self.hidden),
                "dynamicScales": torch.ones(rows, scale[1]).squeeze(1).to(scale[0]),
                "expandIdx": small(torch.int32, rows * 128 if version else TOKENS * CHOICES),
                "tpRecvCounts": small(torch.int32, 1),
                "expandScales": torch.ones(rows),
                "expertTokenNums": small(torch.int64, len(self.held_by(rank))),
                "epRecvCounts": small(
                    torch.int32, len(self.held_by(rank)) * self.size + self.spare_counts
                ),
            }
            for rank in range(self.size)
        ]
        return run(f"aclnnMoeDistributeDispatch{version}", inputs, outputs, soc=soc, checks=checks)

    def combine(self, version, dispatched, outputs=None, soc="950", checks="all", **arguments):
        inputs = []
        for rank, found in enumerate(dispatched):
            results = torch.cat([rows * ((e + 1) or -1) for e, rows in self.held_by(rank)])
            found["expandX"][: len(results)] = results
            found["expandX"].written_rows = len(results)
            own = {name: x[rank] if isinstance(x, list) else x for name, x in arguments.items()}
            inputs.append(self.common[rank] | found | {"epSendCounts": found["epRecvCounts"]} | own)
        outputs = [outputs or {"x": normal(HALF, TOKENS, self.hidden)}] * self.size
        return run(f"aclnnMoeDistributeCombine{version}", inputs, outputs, soc=soc, checks=checks)

    def expected(self, constants=None):
        x, ids = self.x.double()[:, :, None], self.ids[..., None]
        results = torch.where(ids < self.routed, x * (ids + 1), x * (ids == self.routed + 1))
        if constants is not None:
            alpha1, alpha2, v = constants.double()
            shares = (x @ torch.cat([alpha1, alpha2]).T).softmax(-1)
            mixed = shares[..., :1] * x + shares[..., 1:] * v
            results = torch.where(ids == self.routed + 2, mixed, results)
        total = (results * (self.weights * self.mask)[..., None]).sum(2)
        return total - self.x * self.mask.any(2, True) * bool(self.shared_ranks)


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("", {"size": 2, "hidden": 7168}),
        ("", {"size": 4, "shared_ranks": 1, "hidden": 7168}),
        ("V2", {"size": 4, "shared_ranks": 2, "masks": True}),
        ("V3", {"size": 2, "specials": 1}),
        ("V4", {"size": 3, "specials": 1, "masks": True}),
    ],
)
def test_dispatch_and_combine(version, options):
    layer, is_counted = Layer(**options), version == "V2"
    dispatched = layer.dispatch(version, expertTokenNumsType=int(is_counted))
    for rank, found in enumerate(dispatched):
        rows = [each for _, each in layer.held_by(rank)]
        counts = torch.tensor(list(map(len, rows)))
        assert torch.equal(found["expandX"][: counts.sum()], torch.cat(rows))
        assert torch.equal(found["expertTokenNums"], counts if is_counted else counts.cumsum(0))
    constants, extras = None, {}
    if "specials" in options:
        constants, added = normal(HALF, 3, 1, HIDDEN), normal(HALF, *layer.x.shape)
        constants[:2] /= 32  # so that neither gate wins outright
        names = "constExpertAlpha1", "constExpertAlpha2", "constExpertV"
        extras = dict(zip(names, constants, strict=True))
        extras |= {"oriX": list(layer.x), "sharedExpertX": list(added)}
    found = torch.stack([each["x"] for each in layer.combine(version, dispatched, **extras)])
    assert_close(found, layer.expected(constants) + (added if extras else 0))


def test_an_elastic_layer_works_while_all_its_ranks_stay():
    layer, lists = Layer(2), torch.tensor([0, 2, 0, 4, 0, 1, 0, 1]).int()
    found = layer.combine("V3", layer.dispatch("V3", elasticInfo=lists), elasticInfo=lists)
    assert_close(torch.stack([each["x"] for each in found]), layer.expected())
    assert "emulator.unsupported" in layer.dispatch("V3", elasticInfo=lists + 1).rules


@pytest.mark.parametrize(
    ("version", "soc", "size", "taken"), [("V2", "950", 2, 3), ("", "A2", 8, 5)]
)
def test_a_mask_of_tokens_is_only_counted_or_not_even_that(version, soc, size, taken):
    layer = Layer(size)
    given = {"soc": soc, "xActiveMask": torch.tensor([1, 0, 1, 0, 1]).bool()}
    assert set(layer.dispatch(version, **given).rules) == {"operator.unspecified"}
    layer.mask[:, taken:] = False
    for rank, found in enumerate(layer.dispatch(version, checks="none", **given)):
        rows = torch.cat([each for _, each in layer.held_by(rank)])
        assert found["expertTokenNums"][-1] == len(rows)
        assert torch.equal(found["expandX"][: len(rows)], rows)


@pytest.mark.parametrize(
    ("version", "soc", "way", "needed"),
    [
        ("V2", "950", "", 22),
        ("V2", "A3", "", 43),
        ("V2", "A3", "fullmesh_v2", 44),
        ("V2", "A2", "", 32),
        ("", "950", "", 15),
    ],
)
def test_a_dispatch_warns_of_too_small_a_buffer(version, soc, way, needed, monkeypatch):
    """The sizes follow from the formulas of the vendor's tilings, for 256 tokens of 7168."""
    size = 2
    layer, rows = Layer(size, hidden=7168), 256 * size * CHOICES
    given = layer.common[0] | {"x": layer.x[0], "globalBs": 256 * size, "commAlg": way}
    given |= {"expandX": torch.empty(rows, 7168, dtype=HALF), "expandScales": torch.ones(rows)}
    given |= {"expandIdx": small(torch.int32, rows * 128 if version else TOKENS * CHOICES)}
    given |= dict.fromkeys(("epRecvCounts", "tpRecvCounts"), small(torch.int32, 2 * size))
    given |= {"expertTokenNums": small(torch.int64, 2), "dynamicScales": torch.ones(rows)}
    name, inputs = f"aclnnMoeDistributeDispatch{version}", [given, given | {"epRankId": 1}]
    monkeypatch.setenv("HCCL_BUFFSIZE", str(needed))
    assert run(name, inputs, [{}] * size, soc=soc) == [{}] * size
    monkeypatch.setenv("HCCL_BUFFSIZE", str(needed - 1))
    assert f"at least {needed}" in run(name, inputs, [{}] * size, soc=soc).findings[0]["message"]


@pytest.mark.parametrize(
    ("operator", "soc", "shape", "needed"),
    [
        ("MatmulAlltoAll", "A2", (SIZE * M, N // SIZE), 200),
        ("MatmulReduceScatterV2", "A3", (M // SIZE, N), 200),
        ("QuantAllReduce", "950", (2, 1024), 3),
    ],
)
def test_a_communicator_may_have_its_own_buffer(operator, soc, shape, needed, monkeypatch):
    given = halves()[0] | engine(soc) | {"output": normal(HALF, *shape)}
    given |= {"x": small(torch.int8, 2, 1024), "scales": scales(2, 8)}
    parameters = operator_parameters()[name := f"aclnn{operator}"]
    placed = [{n: Placed(x) if torch.is_tensor(x) else x for n, x in given.items()} for _ in "01"]
    monkeypatch.setenv("HCCL_BUFFSIZE", "1")

    def rules(buffer_mib):
        def body(rank):
            ids, own = (ctypes.c_uint32 * SIZE)(0, 1), config("own", buffer_mib)
            arguments = words([rank.comm]), SIZE, ids, 1, rank.number, own
            rank.comm = rank.handle("HcclCreateSubCommConfig", *arguments)
            call(rank, name, parameters, placed[rank.number])
            return rank.wait()

        return set(run_ranks(body, SIZE, soc=soc).rules)

    assert (rules(needed), rules(needed - 1)) == (set(), {"operator.unspecified"})


def test_the_ccu_combines_without_quantising():
    layer = Layer(2)
    found = layer.combine("V2", layer.dispatch("V2", commAlg="ccu"), commAlg="ccu", commQuantMode=3)
    assert_close(torch.stack([each["x"] for each in found]), layer.expected())


def test_the_ccu_warns_of_what_its_dispatch_gets_wrong():
    assert warns(Layer(4, shared_ranks=2).dispatch("V2", commAlg="ccu"), "several ranks of shared")
    job = Layer(2, dtype=E4M3).dispatch("V2", E4M3, commAlg="ccu", scales=scales(TOKENS, 1))
    assert warns(job, "an x of FLOAT8_E4M3FN")
    layer = Layer(2)
    layer.held_by = lambda rank: range(129)
    assert warns(layer.dispatch("V2", commAlg="ccu", moeExpertNum=258), "over 256 experts")


def test_the_first_dispatch_spreads_tokens_over_the_shared_ranks():
    """Those keep their own. Of five tokens, rank 2 sends two to the first, and rank 3 three."""
    layer = Layer(4, shared_ranks=2, hidden=7168)
    x, routed = layer.x, layer.held_by
    held = torch.cat([x[0], x[2, :2], x[3, :3]]), torch.cat([x[1], x[2, 2:], x[3, 3:]])
    layer.held_by = lambda rank: [(-1, held[rank])] if rank < 2 else routed(rank)
    dispatched = layer.dispatch("")
    for found, rows in zip(dispatched, held, strict=False):
        assert torch.equal(found["expandX"][:10], rows)
    assert_close(
        torch.stack([each["x"] for each in layer.combine("", dispatched)]), layer.expected()
    )


def test_a_zero_expert_ignores_its_weight():
    layer = Layer(2, specials=1)
    layer.ids[..., 0], layer.ids[..., 1] = 0, layer.routed
    wanted, given = layer.expected(), {"copyExpertNum": 0, "constExpertNum": 0}
    layer.weights[..., 1] = torch.nan
    found = layer.combine("V3", layer.dispatch("V3", **given), **given)
    assert_close(torch.stack([each["x"] for each in found]), wanted)


@pytest.mark.parametrize(("soc", "is_written"), [("950", True), ("A2", False)])
def test_only_some_dispatches_bring_the_weights(soc, is_written):
    layer = Layer(2)
    for rank, found in enumerate(layer.dispatch("V2", soc=soc)):
        weights = torch.cat([layer.weights[layer.ids == e] for e, _ in layer.held_by(rank)])
        wanted = weights if is_written else torch.ones_like(weights)
        assert torch.equal(found["expandScales"][: len(weights)], wanted)


def test_a_strided_result_of_a_dispatch_or_a_combine_warns():
    layer = Layer(2)
    dispatched = layer.dispatch("V2")
    outputs = [each | {"expandX": turned(each["expandX"].clone())} for each in dispatched]
    inputs = [each | {"x": x} for each, x in zip(layer.common, layer.x, strict=True)]
    job = run("aclnnMoeDistributeDispatchV2", inputs, outputs, soc="950")
    assert warns(job, "expandXOut has strides")
    job = layer.combine("V2", dispatched, {"x": turned(normal(HALF, TOKENS, HIDDEN))})
    assert warns(job, "xOut has strides")


def after_int8(rows, working, dtype):
    blocks = rows.to(working).unflatten(-1, (-1, 32 // working.itemsize))
    steps = blocks.abs().amax(-1, True) * torch.tensor([1 / 127], dtype=working)
    return ((blocks / steps).half().round().nan_to_num().float() * steps.to(dtype)).flatten(-2)


@pytest.mark.parametrize(("soc", "server"), [("A2", 8), ("A3", 16)])
def test_layers_use_the_weights_of_the_dispatch(soc, server, monkeypatch):
    monkeypatch.setenv("HCCL_BUFFSIZE", "500")
    layer, given = Layer(16, hidden=64), {"soc": soc, "commAlg": "hierarchy"}
    layer.spare_counts = 2 * 16 * TOKENS * CHOICES * 2
    smoothed = {"quantMode": 2, "scales": scales(layer.routed, 64)}
    assert warns(layer.dispatch("V2", torch.int8, **smoothed, **given), "ignores scalesOptional")
    dispatched = layer.dispatch("V2", **given)
    given["expertScales"] = torch.zeros(TOKENS, CHOICES)
    assert warns(layer.combine("V2", dispatched, sharedExpertX=layer.x[0], **given), "does not add")
    found = layer.combine("V2", dispatched, commQuantMode=2, **given)
    rows = (layer.x[:, :, None] * (layer.ids[..., None] + 1)).float() * layer.weights[..., None]
    sums = [(rows * (layer.ids[..., None] // (PER_RANK * server) == at)).sum(2) for at in range(2)]
    wanted = sum(after_int8(each, HALF, HALF) for each in sums)
    assert_close(torch.stack([each["x"] for each in found]), wanted)


def test_the_a2_has_no_shared_experts():
    layer = Layer(2)
    for each in layer.common:
        each["sharedExpertRankNum"] = 1
    dispatched = layer.dispatch("V2", soc="A2")
    given = {"soc": "A2", "sharedExpertX": list(layer.x)}
    assert set(layer.combine("V2", dispatched, **given).rules) == {"operator.unspecified"}
    found = layer.combine("V2", dispatched, checks="none", **given)
    assert_close(torch.stack([each["x"] for each in found]), layer.expected())


@pytest.mark.parametrize("version", ["", "V2"])
def test_combine_add_rms_norm(version):
    layer, residual, gamma = (
        Layer(2, dtype=BF16),
        normal(BF16, TOKENS, 1, HIDDEN),
        normal(BF16, HIDDEN),
    )
    outputs = {"y": residual, "rstd": torch.ones(TOKENS, 1, 1), "x": residual}
    given = {"residualX": residual, "gamma": gamma, "normEps": 0.5}
    results = layer.combine(f"AddRmsNorm{version}", layer.dispatch("V2", BF16), outputs, **given)
    for found, total in zip(results, layer.expected()[:, :, None] + residual, strict=True):
        assert_close(found["x"], total)
        assert_close(found["y"], rms_norm(total, gamma))
        assert_close(found["rstd"].to(BF16), (total.square().mean(-1, True) + 0.5).rsqrt())
    given["commQuantMode"] = 2
    job = layer.combine(f"AddRmsNorm{version}", layer.dispatch("V2", BF16), outputs, **given)
    assert set(job.rules) == {"operator.unspecified"}


def mx_steps(peaks):
    return 2 ** (peaks.log2().floor() - 8)


@pytest.mark.parametrize(
    ("mode", "dtype", "block", "steps_of"),
    [
        (1, torch.int8, HIDDEN, torch.ones_like),
        (2, torch.int8, HIDDEN, lambda peaks: 1 / (torch.tensor(127.0) / peaks)),
        (3, E4M3, 128, lambda peaks: peaks * (1 / 448)),
        (4, E4M3, 32, mx_steps),
        (5, E4M3, 32, lambda peaks: 2 ** (peaks.clamp(min=1e-4) / 448).log2().ceil()),
    ],
)
def test_a_quantised_dispatch(mode, dtype, block, steps_of):
    layer = Layer(2)
    layer.x[..., :32] *= 1e-5 if mode == 5 else 1  # below its least peak
    smoothing = 20 * scales(layer.routed, HIDDEN) if mode < 4 else torch.ones(layer.routed, 1)
    given = {"scales": smoothing} if mode < 4 else {}
    scale = E8M0 if mode >= 4 else torch.float32, HIDDEN // block
    for rank, found in enumerate(layer.dispatch("V2", dtype, scale, quantMode=mode, **given)):
        rows = torch.cat([each * smoothing[e] for e, each in layer.held_by(rank)])
        peaks = rows.view(len(rows), -1, block).abs().amax(2)
        steps, largest = steps_of(peaks), torch.tensor(448.0 if mode == 3 else 127.0)
        elements = rows * (largest / peaks if mode in (2, 3) else 1 / steps).repeat_interleave(
            block, 1
        )
        elements = elements.round() if dtype == torch.int8 else elements.clamp(-448, 448).to(dtype)
        assert torch.equal(found["expandX"][: len(rows)].float(), elements.float())
        assert torch.equal(found["dynamicScales"][: len(rows)].float(), steps.squeeze(1))


@pytest.mark.parametrize(
    ("mode", "dtype", "block", "given", "wanted"),
    [
        (2, E4M3, HIDDEN, [torch.nan, 1], [0, 0]),
        (3, E4M3, 128, [0, 0], [torch.nan, torch.nan]),
        (0, torch.uint8, HIDDEN, [60000, torch.nan], [0x6E, 0]),  # the code of 32768
    ],
)
def test_the_casts_of_a_dispatch(mode, dtype, block, given, wanted, monkeypatch):
    monkeypatch.setitem(NAMES, torch.uint8, "HIFLOAT8")
    layer = Layer(2)
    layer.x[..., :128] = torch.tensor(given).repeat(64)
    for found in layer.dispatch("V2", dtype, (torch.float32, HIDDEN // block), quantMode=mode):
        np.testing.assert_array_equal(found["expandX"][0, :2].float(), wanted)


@pytest.mark.parametrize("mode", [2, 4])
def test_results_that_travel_in_eight_bits(mode):
    layer = Layer(2)
    found = layer.combine("V2", layer.dispatch("V2"), commQuantMode=mode)
    rows = (layer.x[:, :, None] * (layer.ids[..., None] + 1)).float()
    if mode == 2:
        rows = after_int8(rows, torch.float32, HALF).half()
    else:
        blocks = rows.unflatten(-1, (-1, 32))
        steps = mx_steps(blocks.abs().amax(-1, True))
        rows = ((blocks / steps).clamp(-448, 448).to(E4M3).float() * steps).flatten(-2)
    wanted = (rows * layer.weights[..., None]).sum(2)
    assert_close(torch.stack([each["x"] for each in found]), wanted)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda layer: {"expertIds": list(layer.ids.flip(2))}, "collective.mismatch"),
        (lambda layer: {"epRankId": 0}, "collective.mismatch"),
        (lambda layer: {"epSendCounts": torch.tensor([3, 2, 1, 0]).int()}, "collective.mismatch"),
        (lambda layer: {"expertIds": list(layer.ids - 4)}, "index.out-of-range"),
    ],
)
def test_a_combine_that_does_not_fit_its_dispatch_is_found(change, rule):
    layer = Layer(2)
    assert set(layer.combine("V2", layer.dispatch("V2"), **change(layer)).rules) == {rule}
