"""What every network with a pointer decoder offers, and its adapter to the `Decoder` protocol."""

from dataclasses import dataclass
from typing import Protocol

from jaxtyping import Array, Float, Int

from hsa_jax.layers.linear import Embedding
from hsa_jax.models.hssas import SentenceScores
from hsa_jax.models.pointer_decoder import Context, Memory, PointerDecoder, State
from hsa_jax.protocols import Batch, Keys


class Generator(Protocol):
    embedding: Embedding
    decoder: PointerDecoder

    def encode(self, batch: Batch, keys: Keys = None) -> tuple[Memory, SentenceScores | None]: ...


@dataclass(frozen=True)
class Stepwise:
    network: Generator
    max_length: int
    extended: bool  # whether the source can hold ids beyond the vocabulary

    def start(self, batch: Batch) -> tuple[Context, State]:
        network, extra = self.network, batch["source"].shape[1] if self.extended else 0
        return network.decoder.start(network.embedding, network.encode(batch)[0], self.max_length, extra)

    def step(
        self, memory: Context, state: State, token: Int[Array, "B K"]
    ) -> tuple[Float[Array, "B K X"], State]:
        return self.network.decoder.step(self.network.embedding, memory, state, token)
