"""A CUDA device, and a job of several, on a machine that has none."""

from __future__ import annotations

import ctypes

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor
from torch.distributed.fsdp._fully_shard import _fsdp_collectives

aten = torch.ops.aten
KEEP_ALIVE: list[object] = []


def cuda_sdpa(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """The kernel an A100 picks: flash for 16-bit inputs without a mask, else memory-efficient."""
    if torch.is_autocast_enabled("cuda"):
        query, key, value = (t.to(torch.get_autocast_dtype("cuda")) for t in (query, key, value))
    if attn_mask is None and query.dtype != torch.float32:
        return aten._scaled_dot_product_flash_attention(
            query, key, value, dropout_p, is_causal, scale=scale
        )[0]
    if attn_mask is not None:  # each call turns the boolean mask into its own additive one
        attn_mask = torch.where(attn_mask, query.new_zeros(()), -torch.inf).expand(
            *query.shape[:3], key.size(2)
        )
    return aten._scaled_dot_product_efficient_attention(
        query, key, value, attn_mask, query.requires_grad, dropout_p, is_causal, scale=scale
    )[0]


def pretend_cuda() -> None:
    """Answers, in this process only, the few questions that need a driver."""
    # Autograd asks the CUDA hooks whether a context exists; no Python API can answer for them.
    # Slot 4 of their vtable is hasPrimaryContext (see ATen/detail/AcceleratorHooksInterface.h).
    get_hooks = ctypes.CDLL(
        f"{torch.__path__[0]}/lib/libtorch_cpu.so"
    )._ZN2at6detail12getCUDAHooksEv
    get_hooks.restype = ctypes.POINTER(ctypes.c_void_p)
    hooks, always = get_hooks(), ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: True)
    vtable = (ctypes.c_void_p * 128).from_buffer_copy(ctypes.string_at(hooks[0] - 16, 1024))
    vtable[2 + 4] = ctypes.cast(always, ctypes.c_void_p)
    hooks[0] = ctypes.addressof(vtable) + 16
    KEEP_ALIVE.extend([vtable, always])
    torch.autograd.set_multithreading_enabled(False)
    torch.cuda.amp.common.amp_definitely_not_available = lambda: False
    torch.cuda.is_bf16_supported = lambda *_, **__: True
    torch.cuda.get_device_capability = lambda *_: (8, 0)
    F.scaled_dot_product_attention = cuda_sdpa


def pretend_job(gpus: int) -> None:
    """Makes this process rank 0 of a job whose collectives do nothing, on one stream."""
    for name in "Stream Event stream current_stream set_device is_initialized".split():
        setattr(torch.cuda, name, getattr(torch.cpu, name))
    torch.cuda.current_device = lambda: 0
    _fsdp_collectives.record_grad_output_stream = lambda *_: None
    if dist.is_initialized():
        dist.destroy_process_group()
    dist.init_process_group("fake", rank=0, world_size=gpus)
