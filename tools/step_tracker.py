"""Counts the bytes of live tensors as PyTorch dispatches each operation."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._sharding_prop import ShardingPropagator
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten


def rounded(nbytes: int) -> int:
    return -(-nbytes // 512) * 512


def scratch(func: Any, args: tuple[Any, ...]) -> int:
    """Temporaries that CUDA kernels allocate internally, which no dispatch mode can see."""
    if func is aten._softmax_backward_data.default:  # grad * output
        return int(args[0].nbytes)
    if func is aten.mm.default:  # cuBLAS needs broadcast operands materialised
        return sum(t.nbytes for t in args if 0 in t.stride())
    if (
        func is aten._scaled_dot_product_flash_attention_backward.default
    ):  # fp32 dQ; dK, dV per query head
        q, k = args[1:3]
        return int(4 * q.numel() + (2 * q.nbytes if q.size(1) != k.size(1) else 0))
    return 0


class Tracker(TorchDispatchMode):
    """Counts the bytes of live storages on one device type."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.device = device
        self.storages: dict[int, weakref.ref[Any]] = {}
        self.sizes: dict[int, int] = {}
        self.paused = False
        self.live = self.peak = self.peak_with_scratch = 0
        self.peak_op = ""
        self.pending: tuple[weakref.ref[Any], int, int] | None = None

    def size(self, tensors: Iterable[Any]) -> int:
        found = {
            (t._local_tensor if isinstance(t, DTensor) else t).untyped_storage()
            for t in tensors
            if isinstance(t, Tensor) and t.device.type == self.device
        }
        return sum(rounded(s.nbytes()) for s in found)

    def take_peak(self) -> tuple[int, int, str]:
        self._settle()
        result = self.peak, self.peak_with_scratch, self.peak_op
        self.peak = self.peak_with_scratch = self.live
        self.peak_op = "start"
        return result

    def _add(self, tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        key = id(storage)
        if key in self.storages or tensor.device.type != self.device:
            return

        def free(_: object) -> None:
            self.live -= self.sizes.pop(key)
            del self.storages[key]

        self.storages[key] = weakref.ref(storage, free)
        self.sizes[key] = 0
        self._measure(storage)

    def _measure(self, storage: Any) -> None:
        key, size = id(storage), rounded(storage.nbytes())
        self.live += size - self.sizes[key]
        self.sizes[key] = size

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Also follows what goes around the dispatcher, and ignores what only tries out shapes."""
        resize = torch.UntypedStorage.resize_
        propagate = ShardingPropagator._propagate_tensor_meta_non_cached

        def watched_resize(storage: Any, size: int) -> None:
            self._settle()
            resize(storage, size)
            if id(storage) in self.sizes:
                self._measure(storage)
                self._note(self.live, "resize_")

        def unwatched_propagate(*args: Any) -> Any:
            with mock.patch.object(self, "paused", True):
                return propagate(*args)

        with (
            mock.patch.object(torch.UntypedStorage, "resize_", watched_resize),
            mock.patch.object(ShardingPropagator, propagate.__name__, unwatched_propagate),
            self,
        ):
            yield

    def _note(self, level: int, op: Any, extra: int = 0) -> None:
        self.peak_with_scratch = max(self.peak_with_scratch, level + rounded(extra))
        if level > self.peak:
            self.peak, self.peak_op = level, str(op)

    def _settle(self) -> None:
        # Autograd sums two gradients in place if it solely owns the first, but never under a
        # dispatch mode. If that operand died with the sum, do not count the extra buffer.
        if self.pending:
            (operand, level, size), self.pending = self.pending, None
            self._note(level - (size if operand() is None else 0), aten.add.Tensor)

    def __torch_dispatch__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if DTensor in types:
            return NotImplemented  # it comes back as an operation on this GPU's shard
        if self.paused or func is torch.ops.prim.device.default:
            return func(*args, **(kwargs or {}))
        if func is aten._local_scalar_dense.default and args[0].device.type == "cpu":
            return 1.0  # the optimizer's step counter, which lives on the host
        self._settle()
        out = func(*args, **(kwargs or {}))
        for leaf in (out,) if isinstance(out, Tensor) else tree_leaves(out):
            if isinstance(leaf, Tensor):
                self._add(leaf)
        in_backward = torch._C._current_graph_task_id() != -1 and not torch.is_grad_enabled()
        if (
            func is aten.add.Tensor
            and in_backward
            and not args[0]._is_view()
            and args[0].shape == out.shape
        ):
            self.pending = weakref.ref(args[0].untyped_storage()), self.live, rounded(out.nbytes)
        else:
            self._note(self.live, func, scratch(func, args))
        return out
