"""Confidence intervals for means over examples."""

import numpy as np
from jaxtyping import Float

RESAMPLES = 1000


def interval(scores: Float[np.ndarray, "N D"]) -> Float[np.ndarray, "D 2"]:
    """The 95% percentile-bootstrap interval of each column's mean. The seed is fixed."""
    rng, count = np.random.default_rng(0), len(scores)
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    means = np.array([times @ scores for times in draws]) / count
    return np.percentile(means, [2.5, 97.5], axis=0).T
