"""The ADL token tagger: a stacked bidirectional RNN, and a logit for each token."""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hsa_jax.layers.attention import masked_softmax
from hsa_jax.layers.compute import Compute
from hsa_jax.layers.dropout import dropout
from hsa_jax.layers.linear import Dense
from hsa_jax.models.hssas import SentenceScores, sentence_members
from hsa_jax.models.stacked import StackedReader
from hsa_jax.protocols import Batch, Keys


class Tagger(StackedReader):
    def __init__(self, config: ConfigDict, vocabulary_size: int, compute: Compute, rngs: nnx.Rngs) -> None:
        super().__init__(config, vocabulary_size, compute, rngs)
        self.dropout = config.model.dropout
        self.logit = Dense(2 * config.model.units, 1, compute, rngs, bias=True)

    def score_tokens(self, batch: Batch, keys: Keys = None) -> Float[Array, "B T"]:
        states = self.read(batch["source"], keys)[-1]
        return self.logit(dropout(states, self.dropout, keys, "states"))[..., 0]

    def score_sentences(self, batch: Batch, keys: Keys = None) -> SentenceScores:
        """A sentence has the mean of its tokens' logits."""
        logits, members = self.score_tokens(batch, keys)[:, None], sentence_members(batch)
        means = (logits * members).sum(-1) / jnp.maximum(members.sum(-1), 1)
        return SentenceScores(means, members.any(-1), {}, masked_softmax(logits, members).sum(1))
