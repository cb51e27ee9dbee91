"""A pretrained model's tokenizer, as a vocabulary. Its one file also holds what the model is.

So the model goes wherever a vocabulary goes: into a workdir, an export, and to other hosts. The file is
safetensors: the tokenizer and the sizes as JSON, and the weights if they are frozen.
"""

import bisect
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import safetensors.numpy
import tokenizers
from jaxtyping import Float

from hsa_jax.errors import HsaError
from hsa_jax.records import Span
from hsa_jax.text.vocabulary import SubwordVocabulary, Vocabulary
from hsa_jax.tokens import RESERVED, STOP

SHIFT = len(RESERVED)  # from the encoder's ids to ours, in which 0 always pads
Weights = Mapping[str, Float[np.ndarray, " *N"]]


class Architecture(NamedTuple):
    tokens: int
    positions: int
    width: int
    inner: int  # of the feed-forward layers
    layers: int
    heads: int
    epsilon: float
    separator: int  # the id that ends every text


class Seq2seqArchitecture(NamedTuple):
    """Of a T5 or a BART. Ids are the checkpoint's own."""

    tokens: int
    positions: int  # the most that it reads
    width: int
    inner: int
    heads: int
    head_width: int
    encoder_layers: int
    decoder_layers: int
    start: int  # the decoder's first input
    stop: int
    shift: int = SHIFT
    t5: bool = False
    activation: str = "gelu"
    epsilon: float = 1e-5
    tied: bool = True  # the output matrix is the embedding
    input_scale: float = 1.0  # of the embedding
    output_scale: float = 1.0  # of the decoder's last states
    distances: tuple[int, int] = (32, 128)  # T5's number of buckets, and the distance that starts its last
    opening: int | None = None  # a token that every output must start with
    closes: bool = False  # at the length limit, STOP is forced
    prefix: str = ""  # goes before a text to summarize


class Pieces(NamedTuple):
    ids: list[int]
    firsts: list[int]  # where each word's first token is
    words: list[Span]


class PretrainedVocabulary(Vocabulary):
    describes: ClassVar[Any] = Architecture
    filename = "vocabulary.safetensors"
    word_pattern = SubwordVocabulary.word_pattern
    has_unknown_words = False

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        try:
            self.weights = safetensors.numpy.load(data)
            self._tokenizer_json = self.weights.pop("tokenizer").tobytes().decode()
            self.architecture = self.describes(**json.loads(self.weights.pop("architecture").tobytes()))
            self._tokenizer = tokenizers.Tokenizer.from_str(self._tokenizer_json)
        except Exception as error:  # both libraries raise bare ones
            raise ValueError(error) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self.architecture.positions)
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a user's text is text
        ids = self._tokenizer.get_vocab()
        self.tokens = [*RESERVED, *sorted(ids, key=ids.__getitem__)]

    @classmethod
    def pack(cls, tokenizer: str, architecture: Any, weights: Weights) -> Self:
        texts = {"tokenizer": tokenizer, "architecture": json.dumps(architecture._asdict())}
        arrays = {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}
        return cls(
            safetensors.numpy.save(arrays | {name: np.ascontiguousarray(w) for name, w in weights.items()})
        )

    @functools.cached_property
    def without_weights(self) -> Self:
        return self.pack(self._tokenizer_json, self.architecture, {})

    @property
    def content(self) -> bytes:
        return self.data

    @classmethod
    def build(cls, counts: Mapping[str, int], size: int) -> Self:
        raise HsaError("a pretrained encoder brings its own vocabulary")

    @classmethod
    def words(cls, text: str) -> list[str]:
        return SubwordVocabulary.words(text)

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        """Each between the encoder's opening and closing tokens."""
        return [[i + SHIFT for i in text.ids] for text in self._tokenizer.encode_batch_fast(list(sentences))]

    def pieces(self, texts: Sequence[str], most: int) -> list[list[Pieces]]:
        """Each text as runs of at most `most` tokens. None is left out, and a run ends between words."""
        runs: list[list[Pieces]] = [[] for _ in texts]
        rests = [(index, 0) for index in range(len(texts))]
        while rests:
            waiting, rests = rests, []
            encoded = self._tokenizer.encode_batch([texts[i][start:] for i, start in waiting])
            for (index, start), text in zip(waiting, encoded, strict=True):
                ids, numbers, offsets = text.ids, text.word_ids, text.offsets
                firsts = [t for t in range(1, len(ids) - 1) if numbers[t] != numbers[t - 1]]
                end = len(ids) - 1
                if len(ids) >= most and len(firsts) > 1:  # at `most` exactly, the tokenizer may have cut it
                    end = firsts[max(1, bisect.bisect(firsts, most - 1) - 1)]
                    firsts = [t for t in firsts if t < end]
                    rests.append((index, start + offsets[end][0]))
                lasts = [*(t - 1 for t in firsts[1:]), end - 1]
                words = [
                    (start + offsets[a][0], start + offsets[b][1])
                    for a, b in zip(firsts, lasts, strict=False)
                ]
                runs[index] += [
                    Pieces([i + SHIFT for i in (*ids[:end][: most - 1], ids[-1])], firsts, words)
                ] * bool(words)
        return runs

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode([i - SHIFT for i in ids if i >= SHIFT]).removeprefix("##")

    @property
    def whole_words(self) -> list[str | None]:
        """WordPiece marks the pieces that go on, and the other schemes those that start."""
        marks = {token.content for token in self._tokenizer.get_added_tokens_decoder().values()}
        wordpiece = isinstance(self._tokenizer.model, tokenizers.models.WordPiece)

        def word(piece: str) -> str | None:
            if piece in marks:
                return ""
            if wordpiece:
                return None if piece.startswith("##") else piece
            return piece[1:] if piece.startswith(("Ġ", "▁")) else None

        return [*[None] * SHIFT, *map(word, self.tokens[SHIFT:])]


class GeneratorVocabulary(PretrainedVocabulary):
    """It holds no weights: a generator's are always the network's own."""

    describes = Seq2seqArchitecture

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.architecture = self.architecture._replace(distances=tuple(self.architecture.distances))
        self._tokenizer.no_truncation()

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        """The closing token is our STOP."""
        return [[*ids[:-1], STOP] for ids in super().encode(sentences)]
