"""What every network with a pointer decoder offers, and its adapter to the `Decoder` protocol."""

from dataclasses import dataclass
from typing import Protocol

from jaxtyping import Array, Float, Int

from hsa_jax.layers.linear import Embedding
from hsa_jax.models.hssas import SentenceScores
from hsa_jax.models.pointer_decoder import Memory, PointerDecoder, State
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

    def start(self, batch: Batch) -> tuple[tuple[Memory, Float[Array, "D V"]], State]:
        decoder = self.network.decoder
        memory, _ = self.network.encode(batch)
        # Rounded here, once, and not at each step.
        memory = memory._replace(states=memory.states.astype(decoder.compute.dtype))
        matrix = decoder.output.matrix(self.network.embedding.vectors).astype(decoder.compute.dtype)
        return (memory, matrix), decoder.start(memory, self.max_length)

    def step(
        self, memory: tuple[Memory, Float[Array, "D V"]], state: State, token: Int[Array, "B K"]
    ) -> tuple[Float[Array, "B K X"], State]:
        source, matrix = memory
        extra = source.tokens.shape[1] if self.extended else 0
        return self.network.decoder.step(self.network.embedding, matrix, extra, source, state, token)
