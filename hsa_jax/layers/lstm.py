"""The recurrent layer. `Compute.recurrence` picks its form; all forms compute the same function.

fused     one product a step for input and state together; best on a CPU
hoisted   inputs projected beforehand, and both directions in one unrolled scan; for accelerators
kernel    the Hopper kernel for a BiLSTM that fits it, and hoisted otherwise
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from hsa_jax.layers.compute import Compute, per_device
from hsa_jax.layers.recurrence import Weights, cell, recur, recur_on_ids

Tables = tuple[Array, Array]  # one for each direction
_MOST_KERNEL_UNITS = 256  # their weights fill shared memory


class LSTM(nnx.Module):
    """One direction. Where `real` is False the output is zero and the state is reset."""

    def __init__(self, inputs: int, units: int, compute: Compute, rngs: nnx.Rngs) -> None:
        self.compute = compute
        initializer = nnx.initializers.lecun_normal()
        self.input = nnx.Param(initializer(rngs.params(), (inputs, 4 * units)))
        self.recurrent = nnx.Param(initializer(rngs.params(), (units, 4 * units)))
        self.bias = nnx.Param(jnp.repeat(jnp.array([0.0, 1.0, 0.0, 0.0]), units))  # forget gates start open

    @property
    def weights(self) -> Weights:
        return Weights(self.input[...], self.recurrent[...], self.bias[...])

    def __call__(
        self, x: Float[Array, "B T E"], real: Bool[Array, "B T"], h0: Float[Array, "B H"]
    ) -> Float[Array, "B T H"]:
        return per_device(functools.partial(_one_way, self.compute), shared=1)(self.weights, x, real, h0)

    def step(
        self, x: Float[Array, "B K E"], h: Float[Array, "B K H"], c: Float[Array, "B K H"]
    ) -> tuple[Float[Array, "B K H"], Float[Array, "B K H"]]:
        product = functools.partial(self.compute.einsum, "bkd,dg->bkg")
        return cell(product(x, self.input[...]) + product(h, self.recurrent[...]) + self.bias[...], c)[:2]


class BiLSTM(nnx.Module):
    """Both directions, joined. Each run of real positions is read as a sequence of its own."""

    def __init__(self, inputs: int, units: int, compute: Compute, rngs: nnx.Rngs) -> None:
        self.compute = compute
        self.forward = LSTM(inputs, units, compute, rngs)
        self.backward = LSTM(inputs, units, compute, rngs)

    def __call__(self, x: Float[Array, "B T E"], real: Bool[Array, "B T"]) -> Float[Array, "B T 2*H"]:
        both_ways = per_device(functools.partial(_both_ways, self.compute), shared=2)
        return both_ways(self.forward.weights, self.backward.weights, x, real)

    def tables(self, vectors: Float[Array, "V E"]) -> Tables:
        """x W_in + b for every token of the vocabulary, for `on_ids`."""

        def table(weights: Weights) -> Array:
            return self.compute.store(self.compute.einsum("ve,eg->vg", vectors, weights.input) + weights.bias)

        return table(self.forward.weights), table(self.backward.weights)

    def on_ids(
        self, tables: Tables, ids: Int[Array, "B T"], real: Bool[Array, "B T"]
    ) -> Float[Array, "B T 2*H"]:
        """For inference: the layer's result on the embedded ids, for half the arithmetic."""
        both_ways = per_device(functools.partial(_both_ways_on_ids, self.compute), shared=2)
        return both_ways(tables, (self.forward.recurrent[...], self.backward.recurrent[...]), ids, real)


def _one_way(compute: Compute, weights: Weights, x: Array, real: Array, h0: Array) -> Float[Array, "B T H"]:
    return recur(compute, weights, x.swapaxes(0, 1), real.T, h0).swapaxes(0, 1)


def _both_ways(
    compute: Compute, forward: Weights, backward: Weights, x: Float[Array, "B T E"], real: Bool[Array, "B T"]
) -> Float[Array, "B T 2*H"]:
    run = functools.partial(_one_way, compute, h0=jnp.zeros((len(x), len(forward.recurrent))))
    directions = (forward, x, real), (backward, x[:, ::-1], real[:, ::-1])
    if compute.for_cpu:  # one direction's weights at a time fit the cache
        ahead, behind = (run(*direction) for direction in directions)
    else:
        together: Callable[..., Array] = jax.vmap(run)
        if compute.recurrence == "kernel" and len(forward.recurrent) <= _MOST_KERNEL_UNITS:
            from hsa_jax.layers.hopper import lstm as together  # Pallas is slow to import
        ahead, behind = together(*jax.tree.map(lambda *pair: jnp.stack(pair), *directions))
    return jnp.concatenate([ahead, behind[:, ::-1]], axis=-1)


def _both_ways_on_ids(
    compute: Compute, tables: Tables, recurrent: Tables, ids: Int[Array, "B T"], real: Bool[Array, "B T"]
) -> Float[Array, "B T 2*H"]:
    ahead = recur_on_ids(compute, tables[0], recurrent[0], ids.T, real.T)
    behind = recur_on_ids(compute, tables[1], recurrent[1], ids.T[::-1], real.T[::-1])
    return jnp.concatenate([ahead, behind[::-1]], axis=-1).swapaxes(0, 1)
