"""Sentence extraction, learnt from oracle labels."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from clu.metrics import Average
from jaxtyping import Array, Float, Int

from hsa_jax import sharding
from hsa_jax.layers.lstm import Tables
from hsa_jax.models.hssas import SentenceScores
from hsa_jax.protocols import Batch, Keys, Params
from hsa_jax.records import Decoding, Example, Prediction
from hsa_jax.selection.ranking import choose, extract
from hsa_jax.tasks.base import DocumentTask

_LARGEST_TABLE = 8_000_000  # tokens times units; a device holds 8 values for each


def extraction_loss(scores: SentenceScores, labels: Int[Array, "B S"]) -> Average:
    """-Σ_j y_j log p_j + (1 - y_j) log(1 - p_j), over the real sentences."""
    losses = optax.sigmoid_binary_cross_entropy(scores.logits, labels)
    return Average(total=jnp.where(scores.real, losses, 0).sum(), count=scores.real.sum())


class Extract(DocumentTask):
    """For networks with `score_sentences`."""

    _tables: tuple[Params | None, Tables | None] = None, None

    @property
    def weights(self) -> Mapping[str, float]:
        return {"extraction": 1.0}

    def loss(self, params: Params, batch: Batch, keys: Keys) -> dict[str, Average]:
        return {
            "extraction": extraction_loss(self.bind(params).score_sentences(batch, keys), batch["labels"])
        }

    def tables(self, params: Params) -> Tables | None:
        """Kept for the last weights seen. An accelerator does better to multiply than to look up."""
        fits = len(self.vocabulary) * self.config.model.units <= _LARGEST_TABLE
        if self.compute.for_cpu and fits and self._tables[0] is not params:
            self._tables = params, self._make_tables(params)
        return self._tables[1]

    @functools.cached_property
    def _make_tables(self) -> Any:
        return sharding.jit(lambda params: self.bind(params).tables())

    @functools.cached_property
    def probabilities(self) -> Any:
        def probabilities(params: Params, tables: Tables | None, batch: Batch) -> Float[Array, "B S"]:
            return jax.nn.sigmoid(self.bind(params).score_sentences(batch, tables=tables).logits)

        return sharding.jit(probabilities)

    def predict(self, params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
        if not examples:
            return []
        sources = [self.featurizer.read(example.document) for example in examples]
        score = functools.partial(self.probabilities, params, self.tables(params))
        scored = self.infer(score, [source.arrays for source in sources])
        return [
            extract(example, source.spans, choose(source.texts, row.tolist(), decoding), source.truncated)
            for example, source, row in zip(examples, sources, scored, strict=True)
        ]
