"""How the arithmetic is carried out on this machine. Layers ask; models never do."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import PartitionSpec
from jaxtyping import Array

DATA_AXIS = "data"
NEVER = -1e30  # a log-probability of zero that keeps sums and gradients finite


@dataclass(frozen=True)
class Compute:
    """Weights, states and sums are float32. Only the operands of matrix products are rounded to `dtype`."""

    dtype: str = "float32"
    recurrence: str = "fused"  # see layers/lstm.py

    @classmethod
    def choose(cls, dtype: str = "auto", recurrence: str = "auto") -> "Compute":
        on_cpu = jax.default_backend() == "cpu"
        if dtype == "auto":
            dtype = "bfloat16" if not on_cpu or _cpu_multiplies_bfloat16() else "float32"
        if recurrence == "auto":
            recurrence = "fused" if on_cpu else "hoisted"
        return cls(dtype, recurrence)

    def einsum(self, spec: str, a: Array, b: Array) -> Array:
        """A product in which every index is in two of the three arrays. Its gradients use `dtype` too."""
        return _product(self.dtype, spec, a, b)

    def store(self, x: Array) -> Array:
        """`x` in `dtype`, for a loop to stack or carry.

        On a CPU, XLA widens a whole bfloat16 buffer to update one slice of it, but leaves integers alone.
        """
        x = x.astype(self.dtype)
        return lax.bitcast_convert_type(x, jnp.uint16) if self.dtype == "bfloat16" else x

    def load(self, stored: Array) -> Array:
        return lax.bitcast_convert_type(stored, self.dtype)


def _cpu_multiplies_bfloat16() -> bool:
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "avx512_bf16" in flags.read_text()


def _multiply(dtype: str, spec: str, a: Array, b: Array) -> Array:
    return jnp.einsum(spec, a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32)


def _product_forward(dtype: str, spec: str, a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
    return _multiply(dtype, spec, a, b), (a, b)


def _product_backward(dtype: str, spec: str, saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    (a, b), (left, right, out) = saved, spec.replace("->", ",").split(",")
    return (
        _multiply(dtype, f"{out},{right}->{left}", grad, b).astype(a.dtype),
        _multiply(dtype, f"{left},{out}->{right}", a, grad).astype(b.dtype),
    )


_product = jax.custom_vjp(_multiply, nondiff_argnums=(0, 1))
_product.defvjp(_product_forward, _product_backward)


def per_device(function: Callable[..., Any], shared: int) -> Callable[..., Any]:
    """Runs `function` on each device's own examples, with no communication.

    The first `shared` arguments are whole on every device. The others, and the results, start with B.
    """

    @functools.wraps(function)
    def mapped(*args: Any) -> Any:
        mesh = jax.sharding.get_abstract_mesh()
        if DATA_AXIS not in mesh.axis_names or DATA_AXIS in mesh.manual_axes:
            return function(*args)
        whole, divided = PartitionSpec(), PartitionSpec(DATA_AXIS)
        specs = tuple(whole if index < shared else divided for index in range(len(args)))
        return jax.shard_map(function, in_specs=specs, out_specs=divided, check_vma=False)(*args)

    return mapped
