"""The calculator's reference: traces real model code on a simulated CUDA device.

    python tools/trace_step.py QUESTION.json

The file holds {"config": ..., "settings": ...}, as `highwater estimate` reads it and as each row of
tests/fixtures/calculator does. It needs a CUDA build of torch on Linux, with torchvision,
transformers and peft, but no GPU, driver or download. Only DDP needs real memory for its tensors.
"""

import gc
import json
import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import peft
import torch
import torch.nn.functional as F
import torchvision
import transformers
from step_cuda import pretend_cuda, pretend_job
from step_tracker import Tracker
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode, unset_fake_temporarily
from torch.distributed import GradBucket, fsdp, init_device_mesh
from torch.utils._pytree import tree_leaves

Json = dict[str, Any]
DTYPES = {
    "fp32": torch.float32,
    "autocast_bf16": torch.float32,
    "bf16": torch.bfloat16,
    "bf16_master": torch.float32,  # with FSDP, which gathers in bf16
    "fp16": torch.float16,
}
OPTIMIZERS: dict[
    str, Callable[[list[Tensor]], Any]
] = {  # foreach=True is what torch picks by default for real CUDA parameters
    "adamw_foreach": lambda p: torch.optim.AdamW(p, foreach=True),
    "adamw_fused": lambda p: torch.optim.AdamW(p, fused=True),
    "adamw_forloop": lambda p: torch.optim.AdamW(p, foreach=False),
    "sgd": lambda p: torch.optim.SGD(p, foreach=True),
    "sgd_momentum": lambda p: torch.optim.SGD(p, momentum=0.9, foreach=True),
    "rmsprop": lambda p: torch.optim.RMSprop(p, foreach=True),
    "none": lambda p: None,
}


@dataclass(frozen=True)
class Settings:
    batch: int
    seq: int  # tokens, or the image side for torchvision models
    precision: str = "bf16"
    attention: str = "sdpa"
    optimizer: str = "adamw_foreach"
    mode: str = "train"  # train | inference (no_grad; prefill for decoders)
    checkpointing: bool = False
    lora_rank: int = 0
    lora_targets: list[str] | str | None = None
    loss: str = "labels"  # labels | logits_mean | logits_sum
    use_cache: bool = False
    keep_outputs: bool = False  # `out = model(...)` stays bound until the next forward returns
    logits_to_keep: int = 0  # 0: all positions; 1: the last one, as generate() does
    accumulation: int = 1
    gpus: int = 1
    strategy: str = "ddp"  # ddp | fsdp


def build(config: Json, s: Settings) -> nn.Module:
    """The model on the meta device."""
    with torch.device("meta"):
        if "torchvision" in config:
            return torchvision.models.get_model(config["torchvision"]).to(DTYPES[s.precision])
        moe = {"experts_implementation": "grouped_mm"} if "num_experts_per_tok" in config else {}
        is_frozen_in_bf16 = s.lora_rank and s.precision == "bf16_master"
        model = getattr(transformers, config["architectures"][0])._from_config(
            transformers.AutoConfig.for_model(**config),
            dtype=torch.bfloat16 if is_frozen_in_bf16 else DTYPES[s.precision],
            attn_implementation=s.attention,
            **moe,
        )
        if s.checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        if s.lora_rank:
            model = peft.get_peft_model(
                model, peft.LoraConfig(r=s.lora_rank, target_modules=s.lora_targets)
            )
        return model


def place(model: nn.Module, device: str) -> None:
    """Allocates parameters and buffers on `device`, keeping tied weights tied."""
    placed: dict[Tensor, Tensor] = {}
    for slots in [d for m in model.modules() for d in (m._parameters, m._buffers)]:
        for name, old in slots.items():
            if old is not None:
                if old not in placed:
                    new = torch.zeros(old.shape, dtype=old.dtype, device=device)
                    placed[old] = (
                        nn.Parameter(new, old.requires_grad)
                        if isinstance(old, nn.Parameter)
                        else new
                    )
                slots[name] = placed[old]


def keep_bucket(_: None, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """Stands in for all-reduce, which also works in place."""
    done = torch.futures.Future()
    done.set_result(bucket.buffer())
    return done


def distribute(model: nn.Module, s: Settings, device: str) -> nn.Module:
    """Wraps the model as PyTorch's tutorials do: for FSDP, each layer and then the rest."""
    if s.gpus == 1:
        return model
    pretend_job(s.gpus)
    if s.strategy == "ddp":
        model = nn.parallel.DistributedDataParallel(model, init_sync=False)
        model.register_comm_hook(None, keep_bucket)
        return model
    gathered_as = torch.bfloat16 if s.precision == "bf16_master" else None
    with unset_fake_temporarily():
        mesh = init_device_mesh(device, (s.gpus,))
    options = {"mesh": mesh, "mp_policy": fsdp.MixedPrecisionPolicy(gathered_as)}
    for layer in list(model.modules()):
        if isinstance(layer, transformers.GradientCheckpointingLayer):
            fsdp.fully_shard(layer, **options)
    return fsdp.fully_shard(model, **options)


def forward(model: nn.Module, config: Json, s: Settings, device: str) -> tuple[Any, Any]:
    """Makes a batch and runs it; returns the loss (None for inference) and the model's output."""
    train = s.mode == "train"
    with (
        torch.set_grad_enabled(train),
        torch.autocast(device, torch.bfloat16, s.precision == "autocast_bf16"),
    ):
        if "torchvision" in config:
            out = model(
                torch.zeros(s.batch, 3, s.seq, s.seq, dtype=DTYPES[s.precision], device=device)
            )
            return F.cross_entropy(
                out, torch.zeros(s.batch, dtype=torch.long, device=device)
            ) if train else None, out
        ids = torch.zeros(s.batch, s.seq, dtype=torch.long, device=device)
        extra = (
            {}
            if config["model_type"] == "bert"
            else {"use_cache": s.use_cache, "logits_to_keep": s.logits_to_keep}
        )
        out = model(input_ids=ids, labels=ids if train and s.loss == "labels" else None, **extra)
        if s.loss == "labels":
            return out.loss, out
        return out.logits.mean() if s.loss == "logits_mean" else out.logits.sum(), out


def run(model: nn.Module, config: Json, s: Settings, tracker: Tracker) -> Json:
    """Two steps; everything but `peak` and `peak_with_scratch` describes the second."""
    place(model.train(s.mode == "train"), tracker.device)
    counts = {"parameter_count": sum(p.numel() for p in model.parameters())}
    model = distribute(model, s, tracker.device)
    gc.collect()  # the whole weights that FSDP has replaced
    trainable = [p for p in model.parameters() if p.requires_grad and s.mode == "train"]
    optimizer = OPTIMIZERS[s.optimizer](trainable)
    size = {
        "parameters": tracker.size(model.parameters()),
        "buffers": tracker.size(model.buffers()),
    }
    size |= dict.fromkeys(
        ["gradients", "optimizer_state", "kv_cache", "peak_backward", "peak_optimizer"], 0
    )
    peaks: list[tuple[int, int, str, str]] = []

    def end(phase: str) -> None:
        peaks.append((*tracker.take_peak(), phase))
        size[f"peak_{phase}"] = peaks[-1][0]

    tracker.take_peak()  # loading the model is not measured
    for batch in range(1, 2 * s.accumulation + 1):
        loss, out = forward(model, config, s, tracker.device)
        if hasattr(getattr(out, "past_key_values", None), "layers"):
            size["kv_cache"] = tracker.size(
                t for c in out.past_key_values.layers for t in (c.keys, c.values)
            )
        out = out if s.keep_outputs else None
        size["activations"] = (
            tracker.live - size["parameters"] - size["buffers"] - size["optimizer_state"]
        )
        end("forward")
        if loss is not None:
            loss.backward()
            size["gradients"] = tracker.size(p.grad for p in trainable)
            end("backward")
            if batch % s.accumulation:
                continue
            if optimizer:
                optimizer.step()
                size["optimizer_state"] = tracker.size(tree_leaves(list(optimizer.state.values())))
                end("optimizer")
            model.zero_grad()
            tracker.take_peak()
    size["between_steps"] = tracker.live
    size["peak"], _, op, phase = max(peaks)
    size["peak_with_scratch"] = max(p[1] for p in peaks)
    return counts | {
        "trainable_count": sum(p.numel() for p in trainable),
        "bytes": size,
        "peak_phase": phase,
        "peak_op": op,
    }


def trace(config: Json, s: Settings) -> Json:
    gc.collect()
    model = build(config, s)
    # On fake tensors transformers assumes packed batches and builds a mask that real runs skip.
    unpacked = mock.patch("transformers.masking_utils.find_packed_sequence_indices", lambda _: None)
    # DDP's reducer needs values and a driver, so it runs on the CPU. Use eager attention for it.
    is_real = s.gpus > 1 and s.strategy == "ddp"
    tracker = Tracker("cpu" if is_real else "cuda")
    tensors = nullcontext() if is_real else FakeTensorMode(allow_non_fake_inputs=True)
    with unpacked, tensors, tracker.watching():
        return run(model, config, s, tracker)


def main(path: Path) -> None:
    torch.set_num_threads(1)
    gc.disable()  # frees must come from reference counts alone, so that results repeat exactly
    pretend_cuda()
    question = json.loads(path.read_text())
    print(json.dumps(question | trace(question["config"], Settings(**question["settings"]))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
