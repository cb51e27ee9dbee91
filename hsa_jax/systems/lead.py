"""The first sentences of the document; or by default the first two of each document of a group."""

import bisect
from collections.abc import Sequence

from hsa_jax.protocols import Params, System
from hsa_jax.records import Decoding, Example, Prediction
from hsa_jax.selection.ranking import choose, quote
from hsa_jax.text.sentences import quotable


def _lead(example: Example, limits: Decoding) -> Prediction:
    document = quotable(example.document, example.bounds)
    firsts = sorted(bisect.bisect(document.spans, (member.span[0],)) for member in example.group)
    places = [j - firsts[bisect.bisect(firsts, j) - 1] for j in range(len(document.spans))]
    if example.members and not limits.extraction_limits:
        limits = limits.override(sentences=sum(place < 2 for place in places))
    return quote(example, document, choose(document.texts, [1 / (1 + place) for place in places], limits))


def predict(params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
    limits = Decoding(
        sentences=decoding.sentences, words=decoding.words, ratio=decoding.ratio, block_trigrams=False
    )
    return [_lead(example, limits) for example in examples]


SYSTEM = System(predict)
