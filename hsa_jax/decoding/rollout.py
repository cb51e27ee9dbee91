"""Greedy decoding and sampling."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from hsa_jax.decoding.filters import Rules, Written
from hsa_jax.protocols import Decoder, Keys
from hsa_jax.tokens import PAD, STOP

_Rollout = tuple[Int[Array, ""], Any, Written, Bool[Array, "B 1"]]


def rollout(
    decoder: Decoder, memory: Any, state: Any, rules: Rules, keys: Keys = None, temperature: float = 1.0
) -> Int[Array, "B U"]:
    """One sequence an example, padded after STOP: sampled with `keys`, and greedy without."""
    rows = len(jax.tree.leaves(state)[0])

    def advance(carry: _Rollout) -> _Rollout:
        step, state, written, done = carry
        log_probs, state = decoder.step(memory, state, written.last)
        log_probs = rules.apply(log_probs, written, step)
        if keys is None:
            token = log_probs.argmax(-1)
        else:
            draw = jax.vmap(lambda key, logits: jax.random.categorical(jax.random.fold_in(key, step), logits))
            token = draw(keys, log_probs / temperature)
        token = jnp.where(done, PAD, token)
        return step + 1, state, rules.extend(written, token, step), done | (token == STOP)

    first = jnp.array(0), state, rules.begin(rows, 1), jnp.zeros((rows, 1), bool)
    end = lax.while_loop(lambda carry: (carry[0] < rules.max_length) & ~carry[3].all(), advance, first)
    return end[2].tokens[:, 0]
