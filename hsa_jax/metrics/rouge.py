"""ROUGE F1, equal to `rouge-score`."""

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
    predictions: Sequence[str], references: Sequence[str], stem: bool = True
) -> Float[np.ndarray, "N 4"]:
    """Each pair's F1 from 0 to 100, in the order of `NAMES`. Lsum takes each line as a sentence."""
    scores = np.zeros((len(references), len(NAMES)))
    latin = np.array([is_latin(reference) for reference in references], bool)
    stemming = tokenizers.DefaultTokenizer(use_stemmer=stem)
    for chosen, tokenizer in ((latin, stemming), (~latin, tokenizers.UnicodeTokenizer())):
        rows = np.flatnonzero(chosen).tolist()
        scorer = rouge_scorer.RougeScorer(list(NAMES), tokenizer=tokenizer)
        results = scorer.score_batch([references[i] for i in rows], [predictions[i] for i in rows])
        for row, result in zip(rows, results, strict=True):
            scores[row] = [result[name].fmeasure for name in NAMES]
    return 100 * scores
