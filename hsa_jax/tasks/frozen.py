"""A pretrained encoder that is not trained further. It runs once for each text, before the network does."""

import bisect
import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from hsa_jax import sharding
from hsa_jax.data.fields import Record
from hsa_jax.data.vector_store import Packed, Texts, remembered
from hsa_jax.errors import HsaError
from hsa_jax.layers.compute import Compute, per_device
from hsa_jax.models.bert import Bert, pooled_width
from hsa_jax.parallel import chunks
from hsa_jax.protocols import Arrays, Batch, Params, as_params
from hsa_jax.tasks.inference import infer, own_widths
from hsa_jax.text.pretrained import PretrainedVocabulary

_SHORTEST_ROW, _TEXTS_A_ROW, _ROWS_A_CORE = 64, 16, 4
_DOCUMENTS = 64  # encoded, and stored, at a time


def pack(lengths: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
    """Each row's width and texts. The longest text picks a power of two; the longest that fit fill it."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__)
    while order:
        room = width = max(_SHORTEST_ROW, 1 << (lengths[order[-1]] - 1).bit_length())
        row: list[int] = []
        while len(row) < _TEXTS_A_ROW and (fitting := bisect.bisect(order, room, key=lengths.__getitem__)):
            row.append(order.pop(fitting - 1))
            room -= lengths[row[-1]]
        yield width, row


class FrozenEncoder:
    def __init__(self, vocabulary: PretrainedVocabulary, pooling: str, compute: Compute) -> None:
        self.vocabulary, self.pooling, self.compute = vocabulary, pooling, compute
        self.width = pooled_width(vocabulary.architecture, pooling)

    @functools.cached_property
    def identity(self) -> str:
        return f"{hashlib.sha256(self.vocabulary.data).hexdigest()[:32]}-{self.pooling}-{self.compute.dtype}"

    def __call__(self, examples: Iterable[Arrays]) -> Iterator[Arrays]:
        """Adds the field `vectors`, for the texts that `sentence` marks out in `source`."""
        for chunk in chunks(examples, _DOCUMENTS):
            documents = [
                [a["source"][a["sentence"] == j + 1].tolist() for j in range(len(a["labels"]))] for a in chunk
            ]
            vectors = remembered(lambda: self.identity, documents, self._packed)
            yield from ({**arrays, "vectors": own} for arrays, own in zip(chunk, vectors, strict=True))

    def embed(self, texts: Iterable[str], max_tokens: int | None = None) -> Float[np.ndarray, "N D"]:
        """A vector for each text, from its first `max_tokens`; by default, all that the encoder can read."""
        if isinstance(texts, str) or not isinstance(texts, Iterable):
            raise HsaError("give a list of texts")
        if max_tokens is not None and not (isinstance(max_tokens, int) and max_tokens >= 3):
            raise HsaError(f"max_tokens must be a whole number from 3, not {max_tokens!r}")
        texts = [Record({"text": text}, f"input {index}").text(["text"]) for index, text in enumerate(texts)]
        parts = ([ids[:max_tokens] for ids in self.vocabulary.encode(part)] for part in chunks(texts, 4096))
        return np.concatenate(
            [np.zeros((0, self.width), np.float32), *(self.encode([part])[0] for part in parts)]
        )

    def _packed(self, documents: Sequence[Texts]) -> list[Packed]:
        return [vectors.astype(np.float16).ravel().view(np.int32) for vectors in self.encode(documents)]

    def encode(self, documents: Sequence[Texts]) -> list[Float[np.ndarray, "S D"]]:
        """A row has texts of one document only, so no other document changes how its sums are rounded."""
        rows = [(i, *row) for i, texts in enumerate(documents) for row in pack(list(map(len, texts)))]

        def arrays(texts: Texts, width: int) -> Arrays:
            source, text = np.zeros((2, width), np.int32)
            ids = [token for own in texts for token in own]
            source[: len(ids)] = ids
            text[: len(ids)] = np.repeat(np.arange(1, len(texts) + 1), list(map(len, texts)))
            return {"source": source, "sentence": text}

        inputs = (arrays([documents[i][j] for j in members], width) for i, width, members in rows)
        outputs = infer(functools.partial(self._pool, self._params), inputs, own_widths, _ROWS_A_CORE)
        vectors = [np.zeros((len(texts), self.width), np.float32) for texts in documents]
        for (i, _, members), output in zip(rows, outputs, strict=True):
            vectors[i][members] = output[: len(members)]
        return vectors

    @functools.cached_property
    def _params(self) -> Params:
        """The matrices are rounded here, once."""
        dtype, weights = jax.numpy.dtype(self.compute.dtype), self.vocabulary.weights
        rounded = {name: w.astype(dtype) if name.endswith("kernel") else w for name, w in weights.items()}
        return sharding.replicate(as_params(rounded))

    @functools.cached_property
    def _pool(self) -> Any:
        architecture = self.vocabulary.architecture
        graph = nnx.graphdef(nnx.eval_shape(lambda: Bert(architecture, self.compute, nnx.Rngs(0))))

        def pool(params: Params, batch: Batch) -> Float[Array, "B S D"]:
            ids = batch["source"]
            return nnx.merge(graph, params)(ids, batch["sentence"], _TEXTS_A_ROW, ids.shape[1], self.pooling)

        return sharding.jit(per_device(pool, shared=1))
