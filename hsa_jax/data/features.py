"""Documents and summaries as arrays.

source    [T]  token ids, laid out by `packing.place`; unknown words get ids from V up, for copying
sentence  [T]  each token's sentence, from 1
labels    [S]  1 for the oracle's sentences
target    [U]  the summary, with BREAK between its sentences and STOP after it
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from ml_collections import ConfigDict

from hsa_jax.data.labels import oracle
from hsa_jax.data.packing import place
from hsa_jax.protocols import Arrays, Features
from hsa_jax.records import Example, Span
from hsa_jax.text.sentences import quotable, sentence_spans, sentence_texts, summary_sentences
from hsa_jax.text.vocabulary import Vocabulary
from hsa_jax.tokens import BREAK, STOP, UNKNOWN

# A later window's sentences seem nearer the start, and more novel, than they are. This makes up for
# nearly all of that on validation data; more would keep the body of a long report from being chosen.
_HANDICAP = 1.0


@dataclass(frozen=True)
class Source:
    """The part of a document that a model reads."""

    arrays: Arrays
    spans: list[Span]  # for each sentence read: where it is in the document,
    texts: list[str]  # its text,
    places: list[range]  # and where it is in the arrays
    extended: dict[str, int]  # the ids of this document's unknown words
    truncated: bool  # the end of the document was not reached
    cut_sentences: int
    share: float  # of the text that was read


class Window(NamedTuple):
    arrays: Arrays
    repeated: int  # sentences at its start that an earlier window has scored
    places: list[range]  # where the others are in the arrays
    handicap: float  # to take from their logits

    @property
    def new(self) -> slice:
        return slice(self.repeated, self.repeated + len(self.places))


@dataclass(frozen=True)
class DocumentFeaturizer:
    vocabulary: Vocabulary
    max_tokens: int
    max_sentences: int
    max_words: int  # tokens a sentence
    row_length: int
    max_summary: int  # 0 for no target
    oracle_sentences: int  # 0 for no labels
    given_labels: bool = False  # a record's own choice of sentence comes before the oracle's

    @classmethod
    def from_config(cls, vocabulary: Vocabulary, data: ConfigDict) -> Self:
        """A config has only the fields that its model uses."""
        return cls(
            vocabulary,
            max_tokens=data.max_tokens,
            max_sentences=data.get("max_sentences", data.max_tokens),
            max_words=data.get("max_words", data.max_tokens),
            row_length=data.get("row_length", 0),
            max_summary=data.get("max_summary", 0),
            oracle_sentences=data.get("oracle_sentences", 0),
            given_labels=data.get("given_labels", False),
        )

    @property
    def identity(self) -> object:
        return {**vars(self), "vocabulary": self.vocabulary.identity}

    def __call__(self, example: Example) -> Features:
        if not example.document.strip() or not example.summary.strip():
            return Features(None, {"skipped": 1})
        source = self.read(example.document, example.bounds)
        arrays, tokens = dict(source.arrays), source.arrays["source"]
        counts = {
            "kept": 1,
            "truncated documents": int(source.truncated),
            "truncated sentences": source.cut_sentences,
            "tokens": int(np.count_nonzero(tokens)),
            "unknown tokens": int(np.count_nonzero(tokens >= len(self.vocabulary))),
        }
        if self.oracle_sentences:
            arrays["labels"] = np.zeros(len(source.texts), np.int32)
            given = None
            if self.given_labels and example.bounds and example.extract is not None:
                start, end = example.bounds[example.extract]
                given = next((j for j, span in enumerate(source.spans) if start <= span[0] < end), None)
                counts["truncated labels"] = int(given is None)  # the oracle stands in
            arrays["labels"][oracle(source.texts, example.summary, self.oracle_sentences, given)] = 1
        if self.max_summary:
            target = self._target(example.summary, source.extended)
            arrays["target"] = np.array(target[: self.max_summary], np.int32)  # a cut target has no STOP
            counts["truncated summaries"] = int(len(target) > self.max_summary)
        return Features(arrays, counts)

    def read(self, document: str, bounds: Sequence[Span] | None = None) -> Source:
        spans = quotable(document, bounds).spans if bounds else sentence_spans(document)
        texts = sentence_texts(document, spans[: self.max_sentences])
        sentences = self._encode_leading(texts)
        lengths = [min(len(ids), self.max_words) for ids in sentences]
        places = place(lengths, self.max_tokens, self.row_length)

        extended: dict[str, int] = {}
        for text, ids, positions in zip(texts, sentences, places, strict=False):
            if UNKNOWN in ids:
                for offset, word in enumerate(self.vocabulary.words(text)[: len(positions)]):
                    if ids[offset] == UNKNOWN:
                        ids[offset] = extended.setdefault(word, len(self.vocabulary) + len(extended))

        count = len(places)
        cut = [len(positions) < len(ids) for positions, ids in zip(places, sentences, strict=False)]
        truncated = count < len(spans) or cut[-1]
        sizes = [end - start for start, end in spans]
        unread = sum(sizes[count:]) + sum(
            sizes[j] * (1 - len(places[j]) / len(sentences[j])) for j in range(count) if cut[j]
        )
        arrays, share = self._arrays(sentences, places), 1 - unread / sum(sizes)
        return Source(arrays, spans[:count], texts[:count], places, extended, truncated, sum(cut), share)

    def windows(self, texts: Sequence[str]) -> Iterator[Window]:
        """All of a document's sentences, in as many readings as they need.

        A later window starts with the document's opening again. Its sentences are then weighed against
        the topic, and none of them is taken for the first of an article.
        """
        sentences = [ids[: self.max_words] for ids in self.vocabulary.encode(texts)]
        ends = itertools.accumulate(len(ids) + 1 for ids in sentences[: self.max_sentences // 4])
        opening, start = sum(end <= self.max_tokens // 4 for end in ends), 0
        while start < len(sentences):
            repeated = min(opening, start)
            read = sentences[:repeated] + sentences[start : start + self.max_sentences - repeated]
            places = place(list(map(len, read)), self.max_tokens, self.row_length)
            if len(places) > repeated + 1 and len(places[-1]) < len(read[len(places) - 1]):
                places.pop()  # the next window reads it whole
            yield Window(self._arrays(read, places), repeated, places[repeated:], _HANDICAP if start else 0.0)
            start += len(places) - repeated

    def _arrays(self, sentences: Sequence[list[int]], places: Sequence[range]) -> Arrays:
        size = max(1, *(positions.stop for positions in places))
        source, sentence = np.zeros((2, size + -size % (self.row_length or 1)), np.int32)
        for number, (ids, positions) in enumerate(zip(sentences, places, strict=False), 1):
            source[positions.start : positions.stop] = ids[: len(positions)]
            sentence[positions.start : positions.stop] = number
        return {"source": source, "sentence": sentence, "labels": np.zeros(len(places), np.int32)}

    def _encode_leading(self, texts: list[str]) -> list[list[int]]:
        """Encodes no more sentences than can be read."""
        sentences, total = [], 0
        for text in texts:
            sentences += self.vocabulary.encode([text])
            total += min(len(sentences[-1]), self.max_words)
            if total >= self.max_tokens:
                break
        return sentences

    def _target(self, summary: str, extended: dict[str, int]) -> list[int]:
        texts, target = summary_sentences(summary), []
        for text, ids in zip(texts, self.vocabulary.encode(texts), strict=True):
            if UNKNOWN in ids:
                ids = [
                    extended.get(word, i) for word, i in zip(self.vocabulary.words(text), ids, strict=True)
                ]
            target += [*ids, BREAK]
        return [*target[:-1], STOP]
