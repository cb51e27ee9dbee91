"""One BiLSTM over the whole source, under a pointer decoder."""

from collections.abc import Callable

import jax.numpy as jnp
from flax import nnx
from ml_collections import ConfigDict

from hsa_jax.layers.compute import Compute
from hsa_jax.layers.dropout import dropout
from hsa_jax.layers.linear import Embedding
from hsa_jax.layers.rnn import BiLSTM, final_states
from hsa_jax.models.pointer_decoder import Memory, PointerDecoder
from hsa_jax.protocols import Batch, Keys
from hsa_jax.tokens import PAD


class Flat(nnx.Module):
    decoder_type: Callable[[ConfigDict, int, Compute, nnx.Rngs], PointerDecoder]

    def __init__(self, config: ConfigDict, vocabulary_size: int, compute: Compute, rngs: nnx.Rngs) -> None:
        model = config.model
        self.dropout = model.dropout
        self.embedding = Embedding(vocabulary_size, model.embedding, rngs, model.freeze_embedding)
        self.encoder = BiLSTM(model.embedding, model.units, compute, rngs)
        self.decoder = self.decoder_type(config, vocabulary_size, compute, rngs)

    def encode(self, batch: Batch, keys: Keys = None) -> tuple[Memory, None]:
        source = batch["source"]
        real = source != PAD
        # h^e_i = BiLSTM(x)_i
        states = self.encoder(dropout(self.embedding(source), self.dropout, keys, "source"), real)
        # h^d_0 = h^e_n, taken as each direction's state after it has read the whole text
        return Memory(states, source, jnp.zeros(source.shape), final_states(states, real)), None
