"""SmartTab: a paragraph encoder, a BiLSTM and a CRF, which tag where sections open and close."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float, Int
from ml_collections import ConfigDict

from hsa_jax.layers.compute import NEVER, Compute
from hsa_jax.layers.crf import Chain, viterbi
from hsa_jax.layers.dropout import dropout
from hsa_jax.layers.linear import Dense, Embedding
from hsa_jax.layers.rnn import Stacked
from hsa_jax.models.paragraphs import ENCODERS
from hsa_jax.models.pretrained import TextVectors
from hsa_jax.protocols import Batch, Keys
from hsa_jax.text.pretrained import Architecture
from hsa_jax.text.section_tags import CHANGES, MAY_END, MAY_FOLLOW, MAY_START, OPENS, TAGS
from hsa_jax.tokens import PAD

_DEEPEST = 6  # as Markdown has it
_BLOCKS = (1, 2, 3, 5)


class SmartTab(nnx.Module):
    def __init__(
        self, config: ConfigDict, reads: int | Architecture, compute: Compute, rngs: nnx.Rngs, cues: int
    ) -> None:
        """`reads` is the vocabulary's size, or the pretrained encoder's. `cues` is how many the batch has."""
        model = config.model
        self.max_words, self.dropout, self.uses_cues = config.data.max_words, model.dropout, model.cues
        if isinstance(reads, Architecture):
            self.pretrained = TextVectors(model, reads, compute, rngs)
            width = self.pretrained.width
        else:
            self.embedding = Embedding(reads, model.embedding, rngs, model.freeze_embedding)
            self.words = ENCODERS[model.encoder](model, compute, rngs)
            width = self.words.width
        self.projection = (
            Dense(width, model.projection, compute, rngs, bias=True) if model.projection else None
        )
        inputs = (model.projection or width) + model.cues * (cues + 3 * len(_BLOCKS))
        self.encoder = Stacked(inputs, model, compute, rngs)
        self.emit = Dense(2 * model.units, len(TAGS), compute, rngs, bias=True)
        self.transitions = nnx.Param(jnp.zeros((len(TAGS), len(TAGS))))
        self.end = nnx.Param(jnp.zeros(len(TAGS)))

    def paragraphs(self, batch: Batch) -> Float[Array, "B S D"]:
        if hasattr(self, "pretrained"):
            return self.pretrained(batch, self.max_words, one_a_row=True)
        ids = batch["source"].reshape(-1, self.max_words)
        return self.words(self.embedding(ids), ids != PAD).reshape(*batch["labels"].shape, -1)

    def emissions(
        self,
        vectors: Float[Array, "B S D"],
        cues: Float[Array, "B S N"],
        real: Bool[Array, "B S"],
        keys: Keys = None,
    ) -> Float[Array, "B S tags"]:
        x = dropout(vectors, self.dropout, keys, "vectors")
        if self.projection is not None:
            x = jax.nn.gelu(self.projection(x))
        if self.uses_cues:
            x = jnp.concatenate([x, cues, _cohesion(vectors, real)], axis=-1)
        return self.emit(dropout(self.encoder(x, real, keys)[-1], self.dropout, keys, "states"))

    @property
    def chain(self) -> Chain:
        """Only B0 may start, so the start needs no weights."""
        return Chain(
            jnp.where(MAY_START, 0, NEVER),
            jnp.where(MAY_FOLLOW, self.transitions[...], NEVER),
            jnp.where(MAY_END, self.end[...], NEVER),
        )


def best_tags(
    chain: Chain,
    emissions: Float[Array, "B S tags"],
    real: Bool[Array, "B S"],
    boundary_bias: Array | float = 0,
) -> Int[Array, "B S"]:
    """Viterbi over pairs of a depth and a tag, so that the changes of depth never lead out of 1 to 6."""
    depth, tag = np.divmod(np.arange(_DEEPEST * len(TAGS)), len(TAGS))
    change = np.array([*CHANGES, 0, 0])[tag]
    pairs = Chain(
        jnp.where(depth == 0, chain.start[tag], NEVER),
        jnp.where(depth[:, None] + change == depth, chain.transitions[tag[:, None], tag], NEVER),
        chain.end[tag],
    )
    return viterbi(pairs, (emissions + boundary_bias * OPENS)[..., tag], real) % len(TAGS)


def _cohesion(vectors: Float[Array, "B S D"], real: Bool[Array, "B S"]) -> Float[Array, "B S N"]:
    """Cosines across the gap before each paragraph, with the text's mean taken out. Not in the original.

    An LSTM is slow to learn products of its inputs, and a topic's change is little else.
    """
    real = real[..., None]
    centred = (
        vectors - (vectors * real).sum(1, keepdims=True) / jnp.maximum(real.sum(1, keepdims=True), 1)
    ) * real

    def shifted(by: int) -> Float[Array, "B S D"]:
        return (
            lax.pad(centred, 0.0, [(0, 0, 0), (by, -by, 0), (0, 0, 0)])
            if abs(by) < real.shape[1]
            else 0 * centred
        )

    def cosine(a: Array, b: Array) -> Float[Array, "B S"]:
        return (a * b).sum(-1) * lax.rsqrt(((a * a).sum(-1) + 1e-4) * ((b * b).sum(-1) + 1e-4))

    columns = []
    for block in _BLOCKS:
        before = sum(map(shifted, range(2, block + 1)), shifted(1))
        after = sum(map(shifted, range(-1, -block, -1)), centred)
        columns += [cosine(before, after), cosine(before, centred), cosine(shifted(block + 1), centred)]
    return 3 * jnp.stack(columns, axis=-1)
