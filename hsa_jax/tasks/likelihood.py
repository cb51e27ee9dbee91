"""The likelihood of references, for any network that writes."""

import math
from collections.abc import Callable, Sequence

from clu.metrics import Average
from jaxtyping import Array, Float

from hsa_jax.protocols import Arrays, Batch, Featurizer
from hsa_jax.records import Example
from hsa_jax.tokens import PAD


def likelihood_loss(log_probs: Float[Array, "B U"], batch: Batch) -> Average:
    return Average(total=-log_probs.sum(), count=(batch["target"] != PAD).sum())


def mean_log_prob(
    featurizer: Featurizer, totals: Callable[[list[Arrays]], Sequence[float]], examples: Sequence[Example]
) -> float:
    """Of a token. `totals` gives each example's sum."""
    arrays = [arrays for arrays, _ in map(featurizer, examples) if arrays is not None]
    return math.fsum(totals(arrays)) / max(sum(len(example["target"]) for example in arrays), 1)
