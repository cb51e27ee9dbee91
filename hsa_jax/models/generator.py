"""What every network with a pointer decoder offers, and its adapter to the `Decoder` protocol."""

from dataclasses import dataclass
from typing import Any, Protocol

from jaxtyping import Array, Float, Int

from hsa_jax.layers.linear import Embedding
from hsa_jax.models.hssas import SentenceScores
from hsa_jax.models.pointer_decoder import Context, Memory, PointerDecoder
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

    def start(self, batch: Batch) -> tuple[Context, Any]:
        return self.start_from(self.network.encode(batch)[0])

    def start_from(self, memory: Memory) -> tuple[Context, Any]:
        embedding = self.network.embedding
        size = len(embedding.vectors) + self.extended * memory.tokens.shape[1]
        return self.network.decoder.start(embedding, memory, self.max_length, size)

    def step(
        self, memory: Context, state: Any, token: Int[Array, "B K"]
    ) -> tuple[Float[Array, "B K X"], Any]:
        return self.network.decoder.step(self.network.embedding, memory, state, token)
