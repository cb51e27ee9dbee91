"""Sentence extraction, learnt as a label for each token."""

import jax
import jax.numpy as jnp
from clu.metrics import Average

from hsa_jax.protocols import Batch, Keys, Params
from hsa_jax.tasks.extract import Extract


class Tag(Extract):
    """For networks with `score_tokens` and `score_sentences`."""

    def loss(self, params: Params, batch: Batch, keys: Keys) -> dict[str, Average]:
        """-(w y log σ(z) + (1 - y) log(1 - σ(z))), over the real tokens. Each has its sentence's label."""
        z, real = self.bind(params).score_tokens(batch, keys), batch["sentence"] > 0
        y = jnp.take_along_axis(batch["labels"], jnp.maximum(batch["sentence"] - 1, 0), axis=1)
        losses = jnp.where(y, self.config.model.positive_weight * jax.nn.softplus(-z), jax.nn.softplus(z))
        return {"extraction": Average(total=jnp.where(real, losses, 0).sum(), count=real.sum())}
