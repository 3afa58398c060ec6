import torch
from support.differential import T, differential, oracle


def _mask(size):
    return T(size, dtype="UINT8", low=0, high=256)


def _kept(x, mask):
    bits = mask.reshape(-1, 1) >> torch.arange(8) & 1
    return bits.flatten()[: x.numel()].reshape(x.shape).bool()


def _multiplied(x, mask, scale):
    return torch.ops.aten.native_dropout_backward(x, _kept(x, mask), scale)


def _selected(x, mask, scale):
    """Unlike PyTorch, it drops NaN and infinities too, and at either extreme reads no mask."""
    if scale in (0, 1):
        return x if scale else torch.zeros_like(x)
    return _multiplied(x, mask, scale).masked_fill(~_kept(x, mask), 0)


def _cases(*factors):
    tensors = [(T(3, 50), 32), (T(2, 64), 16), (T(), 16), (T(0, 3), 0), (T(edges=0), 32)]
    return [(x, _mask(size), factor) for x, size in tensors for factor in factors]


test_dropout = differential(
    oracle(
        "aclnnDropoutDoMask",
        lambda x, mask, prob: _selected(x, mask, 1 / (1 - prob) if prob < 1 else 0),
        *_cases(0.25, 0.0, 1.0),
        (T(3, 4), _mask(48), 0.3),
        slack=2,  # the kernel gets 1 - prob in the tensor's dtype
    ),
    oracle("aclnnDropoutBackward", _selected, *_cases(4.0, 1.0, 0.0)),
    oracle("aclnnDropoutV3Grad", _multiplied, *_cases(1.25, 0.0, -0.5)),
)
