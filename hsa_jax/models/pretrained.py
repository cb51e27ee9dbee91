"""A pretrained encoder inside a network, frozen or fine-tuned; and HSSAS on one."""

import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int
from ml_collections import ConfigDict

from hsa_jax.layers.compute import Compute
from hsa_jax.layers.dropout import dropout
from hsa_jax.layers.linear import Dense
from hsa_jax.models.bert import Bert, pooled_width
from hsa_jax.models.cohesion import cohesion, cosines
from hsa_jax.models.hssas import HEADS, SentenceLevel, SentenceScores, sentence_members
from hsa_jax.protocols import Batch, Keys
from hsa_jax.text.pretrained import Architecture


def unpacked(field: Int[Array, "B N"], width: int) -> Float[Array, "B S D"]:
    """A frozen encoder's vectors, which a batch holds as float16, two to an int32."""
    return lax.bitcast_convert_type(field, jnp.float16).astype(jnp.float32).reshape(len(field), -1, width)


class TextVectors(nnx.Module):
    """A vector of unit variance for each text. A frozen encoder has made them, and has no weights here."""

    def __init__(
        self, model: ConfigDict, architecture: Architecture, compute: Compute, rngs: nnx.Rngs
    ) -> None:
        self.pooling, self.width = model.pooling, pooled_width(architecture, model.pooling)
        self.parts = self.width // architecture.width
        self.transformer = Bert(architecture, compute, rngs) if model.finetune else None

    def __call__(self, batch: Batch, row_length: int, one_a_row: bool = False) -> Float[Array, "B S D"]:
        ids, count = batch["source"], batch["labels"].shape[1]
        if self.transformer is None:
            vectors = unpacked(batch["vectors"], self.width)
        elif one_a_row:
            rows = ids.reshape(-1, row_length)
            vectors = self.transformer(rows, jnp.minimum(rows, 1), 1, row_length, self.pooling)
        else:
            vectors = self.transformer(ids, batch["sentence"], count, row_length, self.pooling)
        vectors = vectors.reshape(len(ids), count, self.width)
        return vectors * lax.rsqrt((vectors**2).mean(-1, keepdims=True) + 1e-8)


class PretrainedHssas(nnx.Module):
    """s_j = tanh(W v_j + U c_j + b), in place of the word LSTM and its attention.

    v_j is the encoder's vector. c_j has the sentence's length, and its likeness to the others.
    """

    def __init__(
        self, config: ConfigDict, architecture: Architecture, compute: Compute, rngs: nnx.Rngs
    ) -> None:
        self.row_length, self.dropout = config.data.row_length, config.model.dropout
        self.pretrained = TextVectors(config.model, architecture, compute, rngs)
        self.projection = Dense(
            self.pretrained.width, 2 * config.model.units, compute, rngs, bias=True, scale=0.5
        )
        self.cues = Dense(
            1 + cosines(self.pretrained.parts), 2 * config.model.units, compute, rngs, scale=0.5
        )
        self.encoder = SentenceLevel(config, compute, rngs)
        self.head = HEADS[config.model.head](config, compute, rngs)

    def score_sentences(self, batch: Batch, keys: Keys = None) -> SentenceScores:
        vectors, members = self.pretrained(batch, self.row_length), sentence_members(batch)
        real = members.any(-1)
        content = self.projection(dropout(vectors, self.dropout, keys, "vectors", vectors.shape[1:]))
        size = jnp.log1p(members.sum(-1, keepdims=True)) - 3
        cues = jnp.concatenate([size, cohesion(vectors, real, self.pretrained.parts)], axis=-1)
        pooled = jnp.tanh(content + self.cues(cues))
        return self.head(self.encoder.above(pooled, pooled, members, keys))
