"""Predicting a group's rating from its text, and from nothing else.

vectors   [S*D/2]  the frozen encoder's, for each sentence
source    [T]      hashed n-grams, and in `sentence` the sentence of each, from 1
real      [S]      1 for each sentence
labels    [1]      1 + the rating's place on its scale, in millionths
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from clu.metrics import Average
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from hsa_jax import sharding
from hsa_jax.data.groups import as_rating
from hsa_jax.data.reviews import hashed_ngrams
from hsa_jax.errors import HsaError
from hsa_jax.models.rater import Rater, Terms, rating
from hsa_jax.parallel import chunks
from hsa_jax.protocols import Arrays, Batch, Keys, Params
from hsa_jax.records import Example
from hsa_jax.selection.evidence import sentences_of
from hsa_jax.tasks.frozen import FrozenEncoder, packed, unpacked
from hsa_jax.tasks.inference import infer, power_of_four
from hsa_jax.tasks.parts import PartTask, named
from hsa_jax.text.kit import Kit

_GROUPS, _STEPS, _PATH = 64, 10**6, 32


class Rate(PartTask):
    name, target = "rater", "rating"

    def __init__(self, config: ConfigDict, kit: Kit) -> None:
        super().__init__(named(self.name, Rater), config, kit)
        self.encoder = FrozenEncoder(kit, "mean", self.compute)
        self.scale = config.data.lowest_rating, config.data.highest_rating

    def check(self) -> None:
        if self.scale[0] >= self.scale[1]:
            raise HsaError("data.lowest_rating must be below data.highest_rating")

    def _arrays(self, groups: Sequence[Sequence[str]]) -> Iterator[tuple[Arrays, Float[np.ndarray, "S D"]]]:
        for texts, vectors in zip(groups, self.encoder.units(groups), strict=True):
            ngrams = [hashed_ngrams(text, self.config.model.buckets) for text in texts]
            sentence = np.repeat(np.arange(1, len(texts) + 1), list(map(len, ngrams)))
            arrays = {
                "source": np.concatenate(ngrams),
                "sentence": sentence,
                "real": np.ones(len(texts), np.int32),
            }
            yield arrays | {"vectors": packed(vectors)}, vectors

    def lessons(self, earlier: Params, examples: Iterable[Example]) -> Iterator[Arrays]:
        for part in chunks(examples, _GROUPS):
            labels = list(map(self._label, part))
            groups = [[sentence.text for sentence in sentences_of(example)] for example in part]
            yield from (
                arrays | {"labels": label}
                for (arrays, _), label in zip(self._arrays(groups), labels, strict=True)
            )

    def _label(self, example: Example) -> np.ndarray:
        (lowest, highest), value = self.scale, as_rating(example.decision)
        if value is None or not lowest <= value <= highest:
            raise HsaError(
                f"record {example.id!r} has the decision {example.decision!r}, and the scale is from "
                f"{lowest:g} to {highest:g}; set data.lowest_rating and data.highest_rating"
            )
        return np.array([1 + round(_STEPS * (value - lowest) / (highest - lowest))])

    def _terms(self, params: Params, batch: Batch) -> Terms:
        return self.bound(params)(
            unpacked(batch["vectors"], self.encoder.width), batch["source"], batch["sentence"]
        )

    def loss(self, params: Params, batch: Batch, keys: Keys) -> dict[str, Average]:
        """The squared error on a scale of 4, as of one to five stars, whatever the data's."""
        scores, attention = self._terms(params, batch)
        labels = batch["labels"][:, 0]
        errors = rating(scores, jnp.exp(attention) * batch["real"], 0, 4) - 4 * (labels - 1) / _STEPS
        return {self.name: Average(total=jnp.where(labels > 0, errors**2, 0).sum(), count=(labels > 0).sum())}

    def examiner(self, earlier: Params, examples: Sequence[Example]) -> Callable[[Params], dict[str, float]]:
        scores, unit = super().examiner(earlier, examples), (self.scale[1] - self.scale[0]) / 4
        return lambda params: {"mse": scores(params)["log_loss"] * unit**2}

    def read(
        self, params: Params, groups: Iterable[Sequence[str]]
    ) -> Iterator[tuple[Terms, Float[np.ndarray, "S D"]]]:
        """The terms and the vectors of each group's sentences."""

        def widths(own: Arrays) -> dict[str, int]:
            """`infer` pads a batch to its largest example, so one size sets all of the fields."""
            size = power_of_four(max(256, len(own["real"]), -(-len(own["source"]) // 64)))
            return {
                "source": 64 * size,
                "sentence": 64 * size,
                "real": size,
                "vectors": size * self.encoder.width // 2,
            }

        for part in chunks(groups, _GROUPS):
            arrays, vectors = zip(*self._arrays(part), strict=True)
            found = infer(functools.partial(self._compiled, self.own(params)), arrays, widths, rows=1)
            yield from (
                (Terms(*(x[: len(v)].astype(float) for x in terms)), v)
                for terms, v in zip(found, vectors, strict=True)
            )

    @functools.cached_property
    def _compiled(self) -> Any:
        return sharding.jit(self._terms)

    def of_sets(self, terms: Terms, sets: np.ndarray) -> np.ndarray:
        """f of each row of sentence indices."""
        return np.asarray(rating(terms.scores[sets], np.exp(terms.attention[sets]), *self.scale))  # type: ignore[arg-type]

    def attributions(self, params: Params, terms: Terms) -> Float[np.ndarray, " S"]:
        """Integrated Gradients (Sundararajan et al. 2017) from features of 0. They sum to f(X) - f(0).

        The terms are linear in a sentence's features, so the path is taken through the terms.
        """
        count, bias = len(terms.scores), np.asarray(params[self.name]["bias"])[0]
        ends = np.stack([terms.scores - bias, terms.attention, np.ones(count)])
        return np.asarray(
            self._integrate(np.pad(ends, ((0, 0), (0, power_of_four(max(256, count)) - count))), bias)
        )[:count]

    @functools.cached_property
    def _integrate(self) -> Any:
        def integrate(ends: Float[Array, "3 S"], bias: Float[Array, ""]) -> Float[Array, " S"]:
            def f(x: Float[Array, "2 S"]) -> Array:
                return rating(bias + x[0], jnp.exp(x[1]) * ends[2], *self.scale)

            path = (jnp.arange(_PATH)[:, None, None] + 0.5) / _PATH * ends[:2]
            return (jax.vmap(jax.grad(f))(path).mean(0) * ends[:2]).sum(0)

        return jax.jit(integrate)
