"""Extractive summaries from ranked sentences."""

from collections.abc import Sequence

from hsa_jax.records import Decoding, Example, Prediction, Span
from hsa_jax.text.sentences import sentence_texts
from hsa_jax.text.words import ngrams, plain_words

DEFAULT_SENTENCES = 3


def choose(sentences: Sequence[str], probabilities: Sequence[float], decoding: Decoding) -> list[int]:
    """The likeliest sentences, in source order. The best one is taken whatever the threshold."""
    limit = decoding.sentences or (DEFAULT_SENTENCES if decoding.threshold is None else len(sentences))
    chosen: list[int] = []
    seen: set[tuple[str, ...]] = set()
    for index in sorted(range(len(sentences)), key=lambda index: -probabilities[index]):
        if len(chosen) == limit or (chosen and probabilities[index] < (decoding.threshold or 0)):
            break
        trigrams = ngrams(plain_words(sentences[index]), 3)
        if not decoding.block_trigrams or seen.isdisjoint(trigrams):
            chosen.append(index)
            seen |= trigrams
    return sorted(chosen)


def extract(
    example: Example, spans: Sequence[Span], chosen: list[int], truncated: bool = False
) -> Prediction:
    """The prediction that quotes the chosen sentences."""
    quoted = [spans[index] for index in chosen]
    summary = "\n".join(sentence_texts(example.document, quoted))
    return Prediction(example.id, summary, sentences=chosen, spans=quoted, truncated=truncated or None)
