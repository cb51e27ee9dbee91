"""Choosing among many tokens in two moves: a block of them, and then a token in it."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from hsa_jax.layers.compute import NEVER

BLOCK = 128  # a decoder saves search a copy by giving a multiple of this many log-probabilities


def in_blocks(log_probs: Float[Array, "B K X"]) -> Float[Array, "B K N BLOCK"]:
    padded = jnp.pad(log_probs, ((0, 0), (0, 0), (0, -log_probs.shape[-1] % BLOCK)), constant_values=NEVER)
    return padded.reshape(*log_probs.shape[:2], -1, BLOCK)
