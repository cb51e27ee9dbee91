"""One article as the page shows it: its sentences and words, the summary, and the attention between them."""

import bisect
import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hsa_jax.records import Example, Explanation, Prediction, Span
from hsa_jax.report.charts import HeatMap
from hsa_jax.text.sentences import sentence_spans

_NOTICED = 0.15  # a source word has a column of its own if some summary word gives it this much attention
_MOST_ROWS, _FEWEST_COLUMNS = 30, 10


class Piece(NamedTuple):
    """A word of the article, or the text between two."""

    text: str
    start: int | None = None  # set for a word
    weight: float = 0  # its attention, as a share of the greatest in its sentence


class Sentence(NamedTuple):
    start: int
    pieces: list[Piece]
    chosen: bool
    read: bool
    probability: float | None
    terms: dict[str, float]


class Word(NamedTuple):
    """A word of a written summary, or a whole sentence of an extracted one."""

    text: str
    kind: str  # copied, generated, quoted or written
    link: int | None  # where its source starts; for a generated word, what the model attended to most


class Article(NamedTuple):
    prediction: Prediction
    reference: str
    summary: list[list[Word]]  # by line
    sentences: list[Sentence]
    terms: list[str]
    heat_maps: list[HeatMap]


def article(example: Example, prediction: Prediction, explanation: Explanation) -> Article:
    spans = sentence_spans(example.document, example.bounds)
    words = sorted(
        set(explanation.word_weights).union(
            filter(None, prediction.copied_from or ()), *explanation.attention
        )
    )
    grouped = [words[bisect.bisect_left(words, (a,)) : bisect.bisect_left(words, (b,))] for a, b in spans]
    attended = explanation.attention[0] if explanation.attention else None
    sentences = [
        Sentence(
            span[0],
            list(_pieces(example.document, span, own, explanation)),
            span in (prediction.spans or ()),
            attended is None or any(word in attended for word in own),
            explanation.probabilities.get(span),
            explanation.terms.get(span, {}),
        )
        for span, own in zip(spans, grouped, strict=True)
    ]
    terms = list(next(iter(explanation.terms.values()), ()))
    maps = list(_heat_maps(example.document, prediction.summary.split(), grouped, explanation))
    return Article(prediction, example.summary, _summary(prediction, explanation), sentences, terms, maps)


def whole_heat_map(example: Example, prediction: Prediction, explanation: Explanation) -> HeatMap | None:
    """Every word read, across, and every word written, down. An extractor has the page's map."""
    if rows := explanation.attention:
        return _word_map("Attention", example.document, prediction.summary.split(), rows, sorted(rows[0]))
    return (
        next(iter(article(example, prediction, explanation).heat_maps), None)
        if explanation.word_weights
        else None
    )


def _word_map(
    title: str,
    document: str,
    written: Sequence[str],
    rows: Sequence[Mapping[Span, float]],
    words: Sequence[Span],
) -> HeatMap:
    labels = [document[slice(*word)] for word in words]
    return HeatMap(title, written, labels, np.array([[row[word] for word in words] for row in rows]))


def _pieces(
    document: str, sentence: Span, words: Sequence[Span], explanation: Explanation
) -> Iterator[Piece]:
    weights = [explanation.word_weights.get(word, 0) for word in words]
    position, most = sentence[0], max(weights, default=0) or 1
    for (start, end), weight in zip(words, weights, strict=True):
        yield from (Piece(document[position:start]), Piece(document[start:end], start, weight / most))
        position = end
    yield Piece(document[position : sentence[1]])


def _summary(prediction: Prediction, explanation: Explanation) -> list[list[Word]]:
    lines = prediction.summary.splitlines()
    if prediction.spans is not None:
        return [[Word(line, "quoted", span[0])] for line, span in zip(lines, prediction.spans, strict=True)]
    if prediction.copied_from is None:  # the model does not say what it copied
        return [[Word(line, "written", None)] for line in lines]
    attended = [max(row, key=row.__getitem__, default=None) for row in explanation.attention]
    words = (
        Word(text, "copied" if source else "generated", span[0] if (span := source or looked_at) else None)
        for text, source, looked_at in itertools.zip_longest(
            prediction.summary.split(), prediction.copied_from or (), attended
        )
    )
    return [list(itertools.islice(words, len(line.split()))) for line in lines]


def _heat_maps(
    document: str, written: Sequence[str], sentences: Sequence[Sequence[Span]], explanation: Explanation
) -> Iterator[HeatMap]:
    numbers = [str(number) for number in range(1, len(sentences) + 1)]
    if rows := explanation.attention:
        most = {word: max(row[word] for row in rows) for word in sorted(rows[0])}
        least = min(_NOTICED, *heapq.nlargest(_FEWEST_COLUMNS, most.values()))
        noticed = [word for word, weight in most.items() if weight >= least]
        title = "Each summary word's attention, on the words that drew most"
        yield _word_map(title, document, written, rows, noticed)
        read = [own for own in sentences if own and own[0] in rows[0]]
        by_sentence = np.array([[sum(row.get(word, 0) for word in own) for own in read] for row in rows])
        yield HeatMap(
            "Each summary word's attention, by sentence", written, numbers[: len(read)], by_sentence
        )
    elif weights := explanation.word_weights:
        shown = [[weights[word] for word in own if word in weights] for own in sentences[:_MOST_ROWS]]
        grid = np.array(list(itertools.zip_longest(*shown, fillvalue=0))).reshape(-1, len(shown)).T
        places = [str(place) for place in range(1, grid.shape[1] + 1)]
        yield HeatMap(
            "Word attention in the first sentences, by the word's place", numbers[: len(shown)], places, grid
        )
