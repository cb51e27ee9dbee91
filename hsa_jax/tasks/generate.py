"""Writing summaries, learnt by likelihood; with extraction beside it where the network scores sentences."""

import functools
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from clu.metrics import Average
from jaxtyping import Array, Int

from hsa_jax import sharding
from hsa_jax.data.rendering import render
from hsa_jax.decoding.beam import beam_search
from hsa_jax.decoding.filters import Rules
from hsa_jax.decoding.rollout import rollout
from hsa_jax.errors import HsaError
from hsa_jax.layers.compute import per_device
from hsa_jax.models.generator import Generator, Stepwise
from hsa_jax.protocols import Batch, Keys, Params
from hsa_jax.records import Decoding, Example, Prediction
from hsa_jax.tasks.base import DocumentTask
from hsa_jax.tasks.extract import extraction_loss
from hsa_jax.tokens import PAD


class Generate(DocumentTask):
    """For networks that are a `Generator`."""

    @property
    def weights(self) -> Mapping[str, float]:
        return {"likelihood": 1.0, "extraction": self.config.model.get("extraction_weight", 0.0)}

    def loss(self, params: Params, batch: Batch, keys: Keys) -> dict[str, Average]:
        network: Generator = self.bind(params)
        memory, scores = network.encode(batch, keys)
        forced = network.decoder.force(network.embedding, memory, batch["target"], keys)
        terms = {"likelihood": Average(total=-forced.log_probs.sum(), count=(batch["target"] != PAD).sum())}
        if scores is not None:
            terms["extraction"] = extraction_loss(scores, batch["labels"])
        return terms

    def decoder(self, params: Params, max_length: int) -> Stepwise:
        return Stepwise(self.bind(params), max_length, self.vocabulary.has_unknown_words)

    @functools.cached_property
    def write(self) -> Any:
        """(decoding, params, batch) -> tokens, and for each the source position it was copied from or -1."""

        def write(decoding: Decoding, params: Params, batch: Batch) -> tuple[Array, Array]:
            # Each device searches until its own examples are done.
            return per_device(functools.partial(self._write, decoding), shared=1)(params, batch)

        return sharding.jit(write, static_argnums=0)

    def _write(
        self, decoding: Decoding, params: Params, batch: Batch
    ) -> tuple[Int[Array, "B U"], Int[Array, "B U"]]:
        starts_word = np.array(self.vocabulary.starts_word)
        rules = Rules(starts_word, decoding.min_length or 0, decoding.max_length, decoding.block_trigrams)
        decoder = self.decoder(params, decoding.max_length)
        memory, state = decoder.start(batch)
        if decoding.temperature:
            keys = jax.vmap(jax.random.key)(batch["seed"][:, 0])
            tokens = rollout(decoder, memory, state, rules, keys, decoding.temperature)
        elif decoding.beam == 1:
            tokens = rollout(decoder, memory, state, rules)
        else:
            tokens = beam_search(decoder, memory, state, rules, decoding.beam, decoding.length_penalty)

        forced = decoder.network.decoder.force(decoder.network.embedding, memory.memory, tokens)
        origins = jnp.where(batch["source"][:, None] == tokens[..., None], forced.attention, -1).argmax(-1)
        return tokens, jnp.where(forced.copied > 0.5, origins, -1)

    def predict(self, params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
        if decoding.extractive or decoding.sentences is not None or decoding.threshold is not None:
            raise HsaError(
                "extractive, sentences and threshold are for extracting sentences, and this model writes its "
                "own; set min_length and max_length instead"
            )
        sources = [self.featurizer.read(example.document) for example in examples]
        # A sample depends on the seed and the text, and not on the rest of the batch.
        seeds = [zlib.crc32(example.document.encode(), decoding.seed) >> 1 for example in examples]
        arrays = [
            {**source.arrays, "seed": np.array([seed])} for source, seed in zip(sources, seeds, strict=True)
        ]
        write = functools.partial(self.write, decoding.override(seed=0), params)
        written = self.infer(write, arrays)
        return [
            render(example, source, self.vocabulary, tokens.tolist(), origins.tolist())
            for example, source, (tokens, origins) in zip(examples, sources, written, strict=True)
        ]
