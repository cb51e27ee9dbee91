"""What every pointer-generator shares: the output layer, and the choice between it and copying.

A subclass supplies the recurrence and the attention, as a `Reading` for each token that it is fed.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from hsa_jax.decoding.blocks import BLOCK
from hsa_jax.layers import pointer
from hsa_jax.layers.compute import NEVER, Compute
from hsa_jax.layers.dropout import dropout
from hsa_jax.layers.linear import Dense, Embedding
from hsa_jax.layers.output import OutputLayer
from hsa_jax.layers.softmax import target_log_probs
from hsa_jax.protocols import Keys
from hsa_jax.tokens import PAD, START, UNKNOWN


class Memory(NamedTuple):
    states: Float[Array, "B T D"]  # h^e
    tokens: Int[Array, "B T"]  # x, in extended ids
    log_weights: Float[Array, "B T"]  # attention is multiplied by exp of these, and renormalised
    initial: Float[Array, "B D"]  # what the decoder's first state is made from


class Reading(NamedTuple):
    """N counts hypotheses in search, and the steps of all an example's sequences in teacher forcing."""

    features: Float[Array, "B N Z"]  # for the output layer
    switch_features: Float[Array, "B N G"]
    attention: Float[Array, "B N T"]


class Context(NamedTuple):
    """What stays fixed while an example is decoded."""

    memory: Memory
    prepared: Any  # the subclass's own
    firsts: Int[Array, "B T"]
    matrix: Float[Array, "D X"]  # the output layer's
    bias: Float[Array, " X"]


class Forced(NamedTuple):
    log_probs: Float[Array, "B *K U"]  # 0 at padding
    copied: Float[Array, "B *K U"]  # the probability that the token came by copying
    attention: Float[Array, "B *K U T"]


class PointerDecoder(nnx.Module):
    def __init__(
        self,
        config: ConfigDict,
        vocabulary_size: int,
        widths: tuple[int, int],
        compute: Compute,
        rngs: nnx.Rngs,
    ) -> None:
        """`widths` are those of a reading's features and switch features."""
        model = config.model
        self.compute, self.dropout = compute, model.dropout
        self.w_u = Dense(widths[1], 1, compute, rngs, bias=True) if model.pointer else None
        size = min(model.output_size or vocabulary_size, vocabulary_size)
        self.output = OutputLayer(model.output, widths[0], size, model.embedding, compute, rngs)

    def read(
        self,
        memory: Memory,
        tokens: Int[Array, "B K U"],
        x: Float[Array, "B K U E"],
        real: Bool[Array, "B K U"],
        keys: Keys,
    ) -> Reading:
        """For whole sequences of input tokens, with their embeddings."""
        raise NotImplementedError

    def begin(self, memory: Memory, max_length: int) -> tuple[Any, Any]:
        """What `read_next` can prepare once, and its first state."""
        raise NotImplementedError

    def read_next(
        self, memory: Memory, prepared: Any, state: Any, token: Int[Array, "B K"], x: Float[Array, "B K E"]
    ) -> tuple[Reading, Any]:
        raise NotImplementedError

    def force(
        self,
        embedding: Embedding,
        memory: Memory,
        target: Int[Array, "B *K U"],
        keys: Keys = None,
        fed: Int[Array, "B *K U"] | None = None,
    ) -> Forced:
        """Scores one sequence an example, or several. Each token is fed in turn, or that of `fed` instead."""
        shape, rows = target.shape, len(target)
        inputs = delay(target if fed is None else fed, 1, START).reshape(rows, -1, shape[-1])
        target = target.reshape(rows, -1)
        real = target != PAD
        x = dropout(embedding(inputs.reshape(rows, -1)), self.dropout, keys, "target")
        reading = self.read(memory, inputs, x.reshape(*inputs.shape, -1), real.reshape(inputs.shape), keys)

        # A word beyond the output layer can only be copied. If it cannot be, it is the unknown word.
        known = target < self.output.size
        matrix, bias = self.output.matrix(embedding.vectors), self.output.bias[...]
        z, ids = self.output.features(reading.features), jnp.where(known, target, UNKNOWN)
        log_probs = target_log_probs(self.compute, matrix, bias, z, ids, real)
        share = jnp.zeros_like(log_probs)
        if self.w_u is not None:
            switch = self.w_u(reading.switch_features)[..., 0]
            generated, copied = pointer.target_routes(
                log_probs, switch, reading.attention, memory.tokens, target
            )
            generated = jnp.where(known | (copied < NEVER / 2), generated, NEVER)
            log_probs = jnp.where(real, jnp.logaddexp(generated, copied), 0)
            share = jax.nn.sigmoid(copied - generated)
        return Forced(log_probs.reshape(shape), share.reshape(shape), reading.attention.reshape(*shape, -1))

    def start(self, embedding: Embedding, memory: Memory, max_length: int, size: int) -> tuple[Context, Any]:
        """`size` counts the vocabulary and the extended ids."""
        extra = size + -size % BLOCK - self.output.size
        # Padded and rounded here, once, and not at each step; unless most of the product would be padding.
        matrix = self.output.matrix(embedding.vectors)
        matrix = jnp.pad(matrix, ((0, 0), (0, extra if extra < self.output.size else 0)))
        bias = jnp.pad(self.output.bias[...], (0, extra), constant_values=NEVER)
        memory = memory._replace(states=memory.states.astype(self.compute.dtype))
        prepared, state = self.begin(memory, max_length)
        firsts = pointer.first_places(memory.tokens)
        return Context(memory, prepared, firsts, matrix.astype(self.compute.dtype), bias), state

    def step(
        self, embedding: Embedding, context: Context, state: Any, token: Int[Array, "B K"]
    ) -> tuple[Float[Array, "B K X"], Any]:
        memory = context.memory
        reading, state = self.read_next(memory, context.prepared, state, token, embedding(token))
        z = self.output.features(reading.features)
        logits = self.compute.einsum("bkd,dv->bkv", z, context.matrix)
        logits = jnp.pad(logits, ((0, 0), (0, 0), (0, len(context.bias) - logits.shape[-1]))) + context.bias
        if self.w_u is None:
            return jax.nn.log_softmax(logits), state
        switch = self.w_u(reading.switch_features)[..., 0]
        return pointer.mixture(logits, switch, reading.attention, memory.tokens, context.firsts), state


def delay(tokens: Int[Array, "*B N"], steps: int, fill: int) -> Int[Array, "*B N"]:
    widths = [(0, 0)] * (tokens.ndim - 1) + [(steps, 0)]
    return jnp.pad(tokens, widths, constant_values=fill)[..., : tokens.shape[-1]]
