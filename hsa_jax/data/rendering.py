"""Generated ids back to text, with the place that each copied word came from."""

import functools
import re
from collections.abc import Iterator, Sequence

from hsa_jax.data.features import Source
from hsa_jax.records import Example, Prediction, Span
from hsa_jax.text.vocabulary import Vocabulary
from hsa_jax.tokens import BREAK, PAD, STOP


def render(
    example: Example, source: Source, vocabulary: Vocabulary, tokens: Sequence[int], origins: Sequence[int]
) -> Prediction:
    """`origins` has the source position of each copied token, and -1 for the others."""
    unknown_words = {index: word for word, index in source.extended.items()}

    @functools.cache
    def spans_of(sentence: int) -> dict[int, Span]:
        """For each position of a sentence, the word of the document that its token is part of."""
        spans, span = {}, source.spans[sentence]
        # As the model read it: Python splits at a few control characters that the pattern does not.
        text = re.sub(r"\s", " ", example.document[slice(*span)])
        offset, words = span[0], vocabulary.word_pattern.finditer(text)
        for position in source.places[sentence]:
            if _starts_word(vocabulary, source.arrays["source"][position]):
                word = next(words)
                span = offset + word.start(), offset + word.end()
            spans[position] = span
        return spans

    lines: list[list[str]] = [[]]
    support: list[Span | None] = []
    for steps in _words(vocabulary, tokens):
        ids = [tokens[step] for step in steps]
        if ids == [BREAK]:
            lines.append([])
            continue
        # A word counts as copied when at least half of its tokens were.
        copied = [origins[step] for step in steps if origins[step] >= 0]
        span = None
        if 2 * len(copied) >= len(ids):
            span = spans_of(int(source.arrays["sentence"][copied[0]]) - 1)[copied[0]]
        words = (unknown_words.get(ids[0]) or vocabulary.decode(ids)).split()
        lines[-1] += words
        support += [span] * len(words)
    summary = "\n".join(" ".join(line) for line in lines if line)
    truncated, unfinished = source.truncated or None, STOP not in tokens or None
    return Prediction(example.id, summary, support=support, truncated=truncated, unfinished=unfinished)


def _starts_word(vocabulary: Vocabulary, token: int) -> bool:
    return token >= len(vocabulary) or vocabulary.starts_word[token]


def _words(vocabulary: Vocabulary, tokens: Sequence[int]) -> Iterator[list[int]]:
    """The steps of each word or sentence break, up to STOP."""
    word: list[int] = []
    for step, token in enumerate([*tokens, STOP]):
        if word and (
            token in (STOP, PAD, BREAK) or tokens[word[0]] == BREAK or _starts_word(vocabulary, token)
        ):
            yield word
            word = []
        if token in (STOP, PAD):
            return
        word.append(step)
