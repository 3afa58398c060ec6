"""Compares models of transformers on torch_npu with the CPU, with default settings.

aclnn-emu run --soc A2 benchmarks/programs/torch_models.py -- [NAME...]

Needs the torch extra and transformers. The last three checks download their weights.
"""

import copy
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch
import transformers as tf

sys.path.append(str(Path(__file__).resolve().parents[2]))  # this runs as a script
from benchmarks.timing import at_most, fastest

Batch = dict[str, torch.Tensor]
Case = tuple[torch.nn.Module, Batch]

LAYERS = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
DECODER = LAYERS | {"vocab_size": 100, "num_key_value_heads": 2}
TOLERANCE = 1e-4
# torch_npu lets convolutions round their operands to HF32, which has the precision of FLOAT16.
HF32_TOLERANCE = 1e-2
STEPS = 10


def text(is_padded: bool) -> Batch:
    tokens, mask = torch.randint(100, (2, 16)), torch.ones(2, 16, dtype=torch.int64)
    mask[1, 11:] = not is_padded
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens.where(mask == 1, -100)}


def images() -> Batch:
    return {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.tensor([0, 1, 1, 0])}


def llama() -> Case:
    return tf.LlamaForCausalLM(tf.LlamaConfig(**DECODER)), text(is_padded=False)


def qwen2_moe() -> Case:
    sizes = {"moe_intermediate_size": 32, "shared_expert_intermediate_size": 32}
    config = tf.Qwen2MoeConfig(**DECODER, **sizes, num_experts=4, num_experts_per_tok=2)
    return tf.Qwen2MoeForCausalLM(config), text(is_padded=True)


def bert() -> Case:
    return tf.BertForMaskedLM(tf.BertConfig(**LAYERS, vocab_size=100)), text(is_padded=True)


def vit() -> Case:
    config = tf.ViTConfig(**LAYERS, image_size=32, patch_size=8)
    return tf.ViTForImageClassification(config), images()


def resnet() -> Case:
    config = tf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    return tf.ResNetForImageClassification(config), images()


def on(device: str, batch: Batch) -> Batch:
    return {name: tensor.to(device) for name, tensor in batch.items()}


def difference(ours: Iterable[torch.Tensor], theirs: Iterable[torch.Tensor]) -> float:
    """The norm of the difference, relative to that of the CPU's values."""
    got, wanted = (torch.cat([x.detach().cpu().flatten() for x in each]) for each in (ours, theirs))
    return ((got - wanted).norm() / wanted.norm()).item()


def differentiate(case: Case, device: str) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    model = copy.deepcopy(case[0]).to(device).eval()  # each device has its own dropout
    output = model(**on(device, case[1]))
    output.loss.backward()
    return [output.logits], [each.grad for each in model.parameters() if each.grad is not None]


def train(case: Case, dtype: torch.dtype) -> list[float]:
    model, batch = copy.deepcopy(case[0]).to("npu").train(), on("npu", case[1])
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    scaler = torch.amp.GradScaler("npu", init_scale=256, enabled=dtype == torch.float16)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast("npu", dtype):
            loss = model(**batch).loss
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    return losses


def tiny(make: Callable[[], Case], tolerance: float) -> bool:
    case = make()
    outputs, gradients = map(difference, differentiate(case, "npu"), differentiate(case, "cpu"))
    print(f"  logits differ by {outputs:.1e}, gradients by {gradients:.1e}")
    is_well = outputs < tolerance and gradients < tolerance
    for dtype in (torch.bfloat16, torch.float16):
        first, *_, last = train(case, dtype)
        print(f"  autocast to {dtype}: the loss goes from {first:.2f} to {last:.2f}")
        is_well &= last < 0.9 * first
    return is_well


def same_on_both(answer: Callable[[str], list[int]]) -> bool:
    answers = [answer(device) for device in ("cpu", "npu")]
    print(f"  cpu: {answers[0]}\n  npu: {answers[1]}")
    return answers[0] == answers[1]


def generator() -> Callable[[str], list[int]]:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = tf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    chat = [{"role": "user", "content": "Explain why the sky is blue."}]
    prompt = tf.AutoTokenizer.from_pretrained(name).apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    options = {"min_new_tokens": 32, "max_new_tokens": 32, "do_sample": False}
    models = {"cpu": model, "npu": copy.deepcopy(model).to("npu")}
    return lambda device: models[device].generate(**on(device, prompt), **options)[0, -32:].tolist()


def smollm() -> bool:
    return same_on_both(generator())


def smollm_speed() -> bool:
    generate = generator()
    cpu, npu = fastest(partial(generate, "cpu"), partial(generate, "npu"), rounds=3)
    return at_most("SmolLM2's generate: time over the CPU's", npu / cpu, 4, 2)


@torch.no_grad()
def resnet50() -> bool:
    model = tf.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    axis = torch.linspace(-1, 1, 224)
    rings = torch.sin(20 * torch.hypot(axis, axis[:, None]) + torch.arange(3.0).view(1, 3, 1, 1))
    return same_on_both(
        lambda device: model.to(device)(rings.to(device)).logits[0].topk(5).indices.tolist()
    )


CHECKS: dict[str, Callable[[], bool]] = {
    **{make.__name__: partial(tiny, make, TOLERANCE) for make in (llama, qwen2_moe, bert)},
    **{make.__name__: partial(tiny, make, HF32_TOLERANCE) for make in (vit, resnet)},
    "smollm": smollm,
    "smollm_speed": smollm_speed,
    "resnet50": resnet50,
}


def main(names: list[str]) -> str | None:
    if unknown := set(names) - set(CHECKS):
        return f"there is no model {min(unknown)!r}; choose from {', '.join(CHECKS)}"
    missed = []
    for name in names or CHECKS:
        print(name, flush=True)
        torch.manual_seed(0)
        if not CHECKS[name]():
            missed.append(name)
    return f"missed: {', '.join(missed)}" if missed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
