"""Dropout whose randomness belongs to the example, so that devices and padding do not change it."""

import zlib

import jax
from jaxtyping import Array, Float

from hsa_jax.protocols import Keys


def dropout(
    x: Float[Array, "B N D"], rate: float, keys: Keys, site: str, shape: tuple[int, ...] | None = None
) -> Float[Array, "B N D"]:
    """Drops the same features at all of an example's positions (Gal and Ghahramani 2016).

    A mask for each position would cost a CPU about as much as the layer that it feeds; `shape` can ask
    for one, as (N, D), or drop whole positions, as (N, 1). `site` names the call, to keep its mask
    independent of the others.
    """
    if keys is None or rate == 0:
        return x
    salt, shape = zlib.crc32(site.encode()) >> 1, shape or (1, x.shape[-1])
    draw = jax.vmap(lambda key: jax.random.bernoulli(jax.random.fold_in(key, salt), 1 - rate, shape))
    return x * (draw(keys) / (1 - rate))
