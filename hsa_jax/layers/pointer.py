"""The mixture of generating and copying:  p(w) = (1 - u) p_vocab(w) + u Σ_{i: x_i = w} α_i,  u = σ(switch)."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from hsa_jax.layers.compute import NEVER

_TINY = 1e-30


def target_routes(
    vocabulary_log_prob: Float[Array, "B U"],
    switch: Float[Array, "B U"],
    attention: Float[Array, "B U T"],
    source: Int[Array, "B T"],
    target: Int[Array, "B U"],
) -> tuple[Float[Array, "B U"], Float[Array, "B U"]]:
    """The target's log-probability by generating and by copying; their logaddexp is log p(target).

    In log space a saturated switch cannot give log 0, and the extended distribution is never built.
    """
    matches = source[:, None] == target[..., None]
    mass = jnp.where(matches, attention, 0).sum(-1)
    copy_log_prob = jnp.where(matches.any(-1), jnp.log(mass + _TINY), NEVER)
    return jax.nn.log_sigmoid(-switch) + vocabulary_log_prob, jax.nn.log_sigmoid(switch) + copy_log_prob


def mixture(
    logits: Float[Array, "B K V"],
    switch: Float[Array, "B K"],
    attention: Float[Array, "B K T"],
    source: Int[Array, "B T"],
    extra: int,
) -> Float[Array, "B K X"]:
    """log p(w) for the vocabulary and `extra` extended ids, for search."""
    generated = jax.nn.sigmoid(-switch)[..., None] * jax.nn.softmax(logits)
    copied = jax.nn.sigmoid(switch)[..., None] * attention
    add = jax.vmap(jax.vmap(lambda p, ids, mass: p.at[ids].add(mass), in_axes=(0, None, 0)))
    total = add(jnp.pad(generated, ((0, 0), (0, 0), (0, extra))), source, copied)
    return jnp.maximum(jnp.log(total), NEVER)
