"""What the cases share: inputs, a call of torch_npu with CPU tensors, and the compositions."""

import torch
import torch_npu
from torch.utils._pytree import tree_map_only

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
NZ = 29
CASES = []


def case(product="A2"):
    """A case has the name of its function without `npu_`, and gets that function."""
    return lambda function: CASES.append((product, function))


def through_the_card(name):
    def call(*arguments, **options):
        arguments, options = tree_map_only(torch.Tensor, torch.Tensor.npu, (arguments, options))
        return getattr(torch_npu, name)(*arguments, **options)

    return call


def normal(*shape, dtype=torch.float16):
    return torch.randn(shape).to(dtype)


def integers(*shape, below=8, dtype=torch.int8):
    return torch.randint(-below, below, shape, dtype=dtype)


def scales(*shape):
    return torch.rand(shape) / 20 + 0.02


def int32(values):
    return torch.tensor(values, dtype=torch.int32)


def tiled(weight):
    return torch_npu.npu_format_cast(weight.npu(), NZ)


def same(got, expected):
    assert torch.equal(got.cpu().double(), expected.double())


def near(got, expected, tolerance=None):
    """By norm, within two roundings to the result's dtype."""
    tolerance = tolerance or max(2 * torch.finfo(got.dtype).eps, 1e-5)
    assert got.shape == expected.shape, (got.shape, expected.shape)
    error = (got.cpu().double() - expected.double()).norm() / expected.double().norm()
    assert error <= tolerance, error


def near_steps(got, expected):
    """Integers are the nearest to `expected`, but for the rounding of what came before."""
    assert (got.cpu() - expected.clamp(-128, 127)).abs().max() <= 0.6


def near_by_token(got, scale, expected):
    near(scale, expected.abs().amax(-1) / 127, 2e-3)
    near_steps(got, expected / scale.cpu()[..., None])


def near_mx(got, exponents, expected):
    """The OCP's format: 32 values share a power of two, and the largest FP8 is 1.75 * 2**8."""
    blocks = expected.unflatten(-1, (-1, 32))
    powers = blocks.abs().amax(-1, keepdim=True).log2().floor() - 8
    same(exponents.view(torch.uint8).flatten(-2), powers[..., 0] + 127)
    near(got.cpu().float(), (blocks / 2**powers).clamp(-448, 448).to(FP8).flatten(-2), 1e-2)


def normed(x, gamma, epsilon=1e-6):
    return torch.rms_norm(x.float(), gamma.shape, gamma.float(), epsilon)


def rotated(x, cos, sin):
    first, second = x.float().chunk(2, -1)
    return x.float() * cos + torch.cat([-second, first], -1) * sin


def evens_first(x):
    return torch.cat([x[..., ::2], x[..., 1::2]], -1)


def gated(x):
    gate, value = x.float().chunk(2, -1)
    return torch.nn.functional.silu(gate) * value
