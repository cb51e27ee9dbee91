"""The decoder of Paulus, Xiong and Socher (2017): two intra-attentions and a pointer.

No context is fed back into the LSTM, so with teacher forcing all that follows it is parallel over time.
`force` and `step` share that part: its second axis is time in one, and hypotheses in the other.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from hsa_jax.decoding.beam import BLOCK
from hsa_jax.layers import pointer
from hsa_jax.layers.attention import intra_decoder, intra_temporal, temporal_step
from hsa_jax.layers.compute import NEVER, Compute
from hsa_jax.layers.dropout import dropout
from hsa_jax.layers.linear import Dense, Embedding
from hsa_jax.layers.lstm import LSTM
from hsa_jax.layers.output import OutputLayer
from hsa_jax.layers.softmax import target_log_probs
from hsa_jax.protocols import Keys
from hsa_jax.tokens import BREAK, PAD, START

_NOTHING = -1  # what was written before START


class Memory(NamedTuple):
    states: Float[Array, "B T D"]  # h^e
    tokens: Int[Array, "B T"]  # x, in extended ids
    log_weights: Float[Array, "B T"]  # attention is multiplied by exp of these, and renormalised
    initial: Float[Array, "B D"]  # h^d_0


class Context(NamedTuple):
    """What stays fixed while an example is decoded."""

    memory: Memory
    firsts: Int[Array, "B T"]
    matrix: Float[Array, "D X"]  # the output layer's
    bias: Float[Array, " X"]


class State(NamedTuple):
    h: Float[Array, "B K D"]
    c: Float[Array, "B K D"]
    temporal: Float[Array, "B K T"]  # logsumexp of the earlier scores
    history: Float[Array, "B K U D"]  # the earlier h
    recent: Int[Array, "B K N"]  # the last tokens, newest first
    length: Int[Array, "B K"]


class Forced(NamedTuple):
    log_probs: Float[Array, "B U"]  # 0 at padding
    copied: Float[Array, "B U"]  # the probability that the token came by copying
    attention: Float[Array, "B U T"]


class PointerDecoder(nnx.Module):
    def __init__(self, config: ConfigDict, vocabulary_size: int, compute: Compute, rngs: nnx.Rngs) -> None:
        model, width = config.model, 2 * config.model.units
        features = (3 if model.intra_decoder else 2) * width
        self.compute, self.dropout = compute, model.dropout
        self.temporal, self.orders = model.intra_temporal, model.continuation
        self.lstm = LSTM(model.embedding, width, compute, rngs)
        self.w_e = Dense(width, width, compute, rngs, scale=0.5)
        self.w_d = Dense(width, width, compute, rngs, scale=0.5) if model.intra_decoder else None
        self.w_u = Dense(features, 1, compute, rngs, bias=True) if model.pointer else None
        self.w_n = Dense(width, self.orders, compute, rngs, bias=True) if self.orders else None
        self.output = OutputLayer(model.output, features, vocabulary_size, model.embedding, compute, rngs)

    def force(
        self, embedding: Embedding, memory: Memory, target: Int[Array, "B U"], keys: Keys = None
    ) -> Forced:
        """Scores `target` with each of its tokens fed in turn."""
        real, length = target != PAD, target.shape[1]
        inputs = _delay(target, 1, START)
        # h^d_t = LSTM(emb(y_{t-1}), h^d_{t-1})
        h = self.lstm(dropout(embedding(inputs), self.dropout, keys, "target"), real, memory.initial)
        scores = self._scores(memory, h)
        if self.temporal:
            scores = intra_temporal(self.compute, scores)
        recent = jnp.stack([_delay(inputs, n, _NOTHING) for n in range(max(self.orders, 1))], axis=-1)
        attention = self._attention(memory, scores, h, recent)
        z = self._features(memory, attention, h, h, jnp.tri(length, k=-1, dtype=bool))
        z = dropout(z, self.dropout, keys, "features")

        rows = embedding.rows(target)
        matrix, bias = self.output.matrix(embedding.vectors), self.output.bias[...]
        log_probs = target_log_probs(self.compute, matrix, bias, self.output.features(z), rows, real)
        if self.w_u is None:
            return Forced(log_probs, jnp.zeros_like(log_probs), attention)
        log_probs = jnp.where(rows == target, log_probs, NEVER)  # an extended id can only be copied
        generated, copied = pointer.target_routes(
            log_probs, self.w_u(z)[..., 0], attention, memory.tokens, target
        )
        total = jnp.where(real, jnp.logaddexp(generated, copied), 0)
        return Forced(total, jax.nn.sigmoid(copied - generated), attention)

    def start(
        self, embedding: Embedding, memory: Memory, max_length: int, extra: int
    ) -> tuple[Context, State]:
        """`extra` is the number of extended ids."""
        extra += -(len(self.output.bias[...]) + extra) % BLOCK
        # Padded and rounded here, once, and not at each step.
        matrix = jnp.pad(self.output.matrix(embedding.vectors), ((0, 0), (0, extra))).astype(
            self.compute.dtype
        )
        bias = jnp.pad(self.output.bias[...], (0, extra), constant_values=NEVER)
        memory = memory._replace(states=memory.states.astype(self.compute.dtype))
        h = memory.initial[:, None]
        return Context(memory, pointer.first_places(memory.tokens), matrix, bias), State(
            h=h,
            c=jnp.zeros_like(h),
            temporal=jnp.full_like(memory.log_weights[:, None], NEVER),
            history=self.compute.store(jnp.zeros((len(h), 1, max_length if self.w_d else 0, h.shape[-1]))),
            recent=jnp.full((len(h), 1, max(self.orders, 1)), _NOTHING),
            length=jnp.zeros((len(h), 1), jnp.int32),
        )

    def step(
        self, embedding: Embedding, context: Context, state: State, token: Int[Array, "B K"]
    ) -> tuple[Float[Array, "B K X"], State]:
        memory = context.memory
        h, c = self.lstm.step(embedding(token), state.h, state.c)
        scores, temporal = self._scores(memory, h), state.temporal
        if self.temporal:
            scores, temporal = temporal_step(scores, temporal)
        recent = jnp.concatenate([token[..., None], state.recent[..., :-1]], axis=-1)
        attention = self._attention(memory, scores, h, recent)

        history, now = state.history, state.length[0, 0]
        z = self._features(
            memory, attention, h, self.compute.load(history), jnp.arange(history.shape[2]) < now
        )
        if self.w_d is not None:
            history = history.at[:, :, now].set(self.compute.store(h))

        logits = self.compute.einsum("bkd,dv->bkv", self.output.features(z), context.matrix) + context.bias
        if self.w_u is None:
            log_probs = jax.nn.log_softmax(logits)
        else:
            log_probs = pointer.mixture(logits, self.w_u(z)[..., 0], attention, memory.tokens, context.firsts)
        return log_probs, State(h, c, temporal, history, recent, state.length + 1)

    def _scores(self, memory: Memory, h: Float[Array, "B N D"]) -> Float[Array, "B N T"]:
        """e_ti = h^d_tᵀ W_e h^e_i"""
        return self.compute.einsum("bnd,btd->bnt", self.w_e(h), memory.states)

    def _attention(
        self,
        memory: Memory,
        scores: Float[Array, "B N T"],
        h: Float[Array, "B N D"],
        recent: Int[Array, "B N O"],
    ) -> Float[Array, "B N T"]:
        """α_t = softmax_i(log e'_ti + log weight_i + continuation_ti)"""
        scores += memory.log_weights[:, None]
        if self.w_n is not None:
            # Not in the paper. Position i gains g_n(h_t) if the n tokens before it are the n just written,
            # so carrying on a copied phrase or name need not be learnt word by word. In the source, a
            # sentence starts after padding.
            gains, follows = self.w_n(h), jnp.array(True)
            recent = jnp.where((recent == START) | (recent == BREAK), PAD, recent)
            for n in range(self.orders):
                follows &= recent[..., n, None] == _delay(memory.tokens, n + 1, PAD)[:, None]
                scores += jnp.where(follows, gains[..., n, None], 0)
        return jax.nn.softmax(jnp.where(memory.tokens[:, None] != PAD, scores, NEVER))

    def _features(
        self,
        memory: Memory,
        attention: Float[Array, "B N T"],
        h: Float[Array, "B N D"],
        history: Float[Array, "B *K U D"],
        earlier: Bool[Array, "*N U"],
    ) -> Float[Array, "B N Z"]:
        """z_t = [h^d_t ; c^e_t ; c^d_t]"""
        parts = [h, self.compute.einsum("bnt,btd->bnd", attention, memory.states)]
        if self.w_d is not None:
            history = history.reshape(-1, *history.shape[-2:])  # in search, each hypothesis has its own
            queries = self.w_d(h).reshape(len(history), -1, h.shape[-1])
            parts.append(intra_decoder(self.compute, queries, history, earlier).reshape(h.shape))
        return jnp.concatenate(parts, axis=-1)


def _delay(tokens: Int[Array, "B N"], steps: int, fill: int) -> Int[Array, "B N"]:
    return jnp.pad(tokens, ((0, 0), (steps, 0)), constant_values=fill)[:, : tokens.shape[1]]
