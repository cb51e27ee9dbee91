"""ROUGE F1, equal to `rouge-score`."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from rouge_score_rs import rouge_scorer, tokenizers

from hsa_jax.records import ROUGE_NAMES

NAMES = ROUGE_NAMES
_LAST_LATIN_LETTER = "\u024f"


def is_latin(text: str) -> bool:
    """Whether most letters are Latin. `rouge-score` drops all others, and would score such text 0."""
    if text.isascii():
        return True
    letters = [character for character in text if character.isalpha()]
    return 2 * sum(letter <= _LAST_LATIN_LETTER for letter in letters) >= len(letters)


def rouge(
    predictions: Sequence[str], references: Sequence[str], stem: bool = True, names: Sequence[str] = NAMES
) -> Float[np.ndarray, "N names"]:
    """Each pair's F1 from 0 to 100. Lsum takes each line as a sentence."""
    scores = np.zeros((len(references), len(names)))
    latin = np.array([is_latin(reference) for reference in references], bool)
    for is_latin_text in (True, False):
        rows = np.flatnonzero(latin == is_latin_text).tolist()
        scorer = rouge_scorer.RougeScorer(list(names), tokenizer=tokenizer(is_latin_text, stem))
        results = scorer.score_batch([references[i] for i in rows], [predictions[i] for i in rows])
        for row, result in zip(rows, results, strict=True):
            scores[row] = [result[name].fmeasure for name in names]
    return 100 * scores


def tokenizer(latin: bool, stem: bool = True) -> tokenizers.Tokenizer:
    return tokenizers.DefaultTokenizer(use_stemmer=stem) if latin else tokenizers.UnicodeTokenizer()


def rouge_su(prediction: str, reference: str, skip: int | None = 4) -> float:
    """F1 over pairs with at most `skip` words between and, as in ROUGE-1.5.5, every word but the last."""

    def units(text: str) -> Counter[object]:
        words = tokenizer(is_latin(reference)).tokenize(text)
        gaps = range(1, len(words) if skip is None else skip + 2)
        return Counter(itertools.chain(words[:-1], *(zip(words, words[gap:], strict=False) for gap in gaps)))

    ours, theirs = units(prediction), units(reference)
    return 200 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)
