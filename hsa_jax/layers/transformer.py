"""The Transformer's layers (Vaswani et al. 2017), with BERT's GELU."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from hsa_jax.layers.compute import NEVER, Compute
from hsa_jax.layers.linear import Dense


class LayerNorm(nnx.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        self.epsilon = epsilon
        self.scale, self.bias = nnx.Param(jnp.ones(width)), nnx.Param(jnp.zeros(width))

    def __call__(self, x: Float[Array, "*N D"]) -> Float[Array, "*N D"]:
        return jax.nn.standardize(x, epsilon=self.epsilon) * self.scale[...] + self.bias[...]


def attend(
    compute: Compute,
    queries: Float[Array, "B U heads D"],
    keys: Float[Array, "B T heads D"],
    values: Float[Array, "B T heads D"],
    allowed: Bool[Array, "B U T"],
) -> Float[Array, "B U heads D"]:
    """softmax(Q Kᵀ / √D) V, for each head."""
    if compute.for_cpu:  # these products are so small that rounding their operands costs more than it saves
        compute = Compute("float32")
    scores = compute.einsum("buhd,bthd->bhut", queries * queries.shape[-1] ** -0.5, keys)
    scores += jnp.where(allowed, 0, NEVER)[:, None]
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    # Dividing after the product touches D values for each query, and not T.
    return (compute.einsum("bhut,bthd->bhud", weights, values) / weights.sum(-1, keepdims=True)).swapaxes(
        1, 2
    )


class Block(nnx.Module):
    """x = LN(x + SelfAttention(x));  x = LN(x + W2 GELU(W1 x))"""

    def __init__(
        self, width: int, inner: int, heads: int, epsilon: float, compute: Compute, rngs: nnx.Rngs
    ) -> None:
        self.heads, self.compute = heads, compute
        self.query, self.key, self.value, self.mix = (
            Dense(width, width, compute, rngs, bias=True) for _ in range(4)
        )
        self.expand = Dense(width, inner, compute, rngs, bias=True)
        self.contract = Dense(inner, width, compute, rngs, bias=True)
        self.attention_norm, self.output_norm = LayerNorm(width, epsilon), LayerNorm(width, epsilon)

    def __call__(self, x: Float[Array, "B T D"], allowed: Bool[Array, "B T T"]) -> Float[Array, "B T D"]:
        q, k, v = (
            part(x).reshape(*x.shape[:2], self.heads, -1) for part in (self.query, self.key, self.value)
        )
        x = self.attention_norm(x + self.mix(attend(self.compute, q, k, v, allowed).reshape(x.shape)))
        return self.output_norm(x + self.contract(jax.nn.gelu(self.expand(x), approximate=False)))
