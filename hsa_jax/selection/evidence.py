"""A group's sentences, and summaries whose every line names those that support it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hsa_jax.errors import HsaError
from hsa_jax.records import Decoding, Example, Passage, Prediction, Sentence
from hsa_jax.text.sentences import quotable
from hsa_jax.text.words import count_words, stems

_MOST_SUPPORT, _ROWS = 3, 1024
_MOST_SAID = 0.35  # of a new line's longer words


class Line(NamedTuple):
    text: str
    support: list[Passage]


def sentences_of(example: Example) -> list[Sentence]:
    return [
        Sentence(Passage(number, *span), text)
        for number, document in enumerate(map(quotable, example.texts))
        for span, text in zip(document.spans, document.texts, strict=True)
    ]


def owners(sentences: Iterable[Sentence]) -> Int[np.ndarray, " S"]:
    return np.array([sentence.passage.document for sentence in sentences], int)


def cited(example: Example, lines: Sequence[Line]) -> Prediction:
    return Prediction(
        example.id, "\n".join(line.text for line in lines), support=[line.support for line in lines]
    )


def quoted(sentences: Iterable[Sentence]) -> list[Line]:
    return [Line(sentence.text, [sentence.passage]) for sentence in sentences]


def refuse_threshold(decoding: Decoding) -> None:
    if decoding.threshold is not None:
        raise HsaError("this model gives a sentence no probability, so it has no threshold")


def within(
    lines: Sequence[Line], decoding: Decoding, example: Example, words: int, spare: float = 1
) -> list[int]:
    """The first lines that say something new and fit the limits, times `spare`; by default, `words`."""
    refuse_threshold(decoding)
    share = math.inf if decoding.ratio is None else decoding.ratio * count_words(example.document)
    room = spare * (min(decoding.words or math.inf, share) if decoding.extraction_limits else words)
    chosen: list[int] = []
    said: set[str] = set()
    for index, (text, _) in enumerate(lines):
        # Not by trigrams, since two facts about one person share a name.
        content, length = [stem for stem in stems(text) if len(stem) > 3] or [text], count_words(text)
        repeats = decoding.block_trigrams and sum(map(said.__contains__, content)) > _MOST_SAID * len(content)
        if not chosen or not (
            repeats or length > room or len(chosen) >= spare * (decoding.sentences or math.inf)
        ):
            chosen.append(index)
            said.update(content)
            room -= length
    return chosen


def supported(
    texts: Sequence[str], cosines: Float[np.ndarray, "N S"], sentences: Sequence[Sentence], least: float
) -> list[Line]:
    """Each text with the sentences most like it. One that is like none is dropped: it was made up."""
    nearest = np.argsort(-cosines.round(3), axis=1, kind="stable")[:, :_MOST_SUPPORT]
    lines = (
        Line(text, [sentences[j].passage for j in own if row[j] >= least])
        for text, own, row in zip(texts, nearest, cosines, strict=True)
    )
    return [line for line in lines if line.support]


def unit(vectors: Float[np.ndarray, "*N D"]) -> Float[np.ndarray, "*N D"]:
    vectors = vectors.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def echoes(vectors: Float[np.ndarray, "S D"], documents: Int[np.ndarray, " S"]) -> Float[np.ndarray, "S 2"]:
    """A text's best cosine in each other document: their mean and the highest. Texts are in source order."""
    numbers, starts, own = np.unique(documents, return_index=True, return_inverse=True)
    parts = []
    for first in range(0, len(vectors), _ROWS):  # so that memory is not quadratic
        best = np.maximum.reduceat(vectors[first : first + _ROWS] @ vectors.T, starts, axis=1)
        best[np.arange(len(best)), own[first : first + _ROWS]] = 0
        parts.append(np.stack([best.sum(1) / max(len(numbers) - 1, 1), best.max(1)], axis=1))
    return np.concatenate(parts)
