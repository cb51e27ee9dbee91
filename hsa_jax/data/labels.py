"""Greedy oracle labels for extraction."""

from collections.abc import Sequence
from typing import Any

from hsa_jax.text.words import ngrams, plain_words


def oracle(sentences: Sequence[str], reference: str, limit: int = 3, first: int | None = None) -> list[int]:
    """Adds the sentence that raises ROUGE-1 F + ROUGE-2 F most, until none does or there are `limit`.

    The score is PreSumm's: on sets of n-grams, unstemmed, and no bigram spans two sentences.
    `first` is taken before the search begins.
    """
    wanted_words, wanted_pairs = _grams(reference)
    candidates = dict(enumerate(map(_grams, sentences)))
    words: set[str] = set()
    pairs: set[tuple[str, ...]] = set()
    chosen, best = list[int](), 0.0
    for _ in range(min(limit, len(sentences))):
        unigram_f1, bigram_f1 = _Extension(words, wanted_words), _Extension(pairs, wanted_pairs)
        scores = {index: unigram_f1(grams[0]) + bigram_f1(grams[1]) for index, grams in candidates.items()}
        winner = max(scores, key=scores.__getitem__)  # the lowest index wins a tie
        if first is not None and not chosen:
            winner = first
        elif scores[winner] <= best:
            break
        best = scores[winner]
        chosen.append(winner)
        new_words, new_pairs = candidates.pop(winner)
        words, pairs = words | new_words, pairs | new_pairs
    return sorted(chosen)


def _grams(text: str) -> tuple[set[str], set[tuple[str, ...]]]:
    words = plain_words(text)
    return set(words), ngrams(words, 2)


class _Extension:
    """The F1 of `have | extra` against `wanted`, without building the union."""

    def __init__(self, have: set[Any], wanted: set[Any]) -> None:
        self.have, self.missing = have, wanted - have
        self.hits, self.sizes = len(have & wanted), len(have) + len(wanted)

    def __call__(self, extra: set[Any]) -> float:
        hits = self.hits + len(extra & self.missing)
        return 2 * hits / (self.sizes + len(extra) - len(extra & self.have)) if hits else 0.0
