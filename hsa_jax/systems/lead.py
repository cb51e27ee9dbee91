"""The first sentences of the document."""

from collections.abc import Sequence

from hsa_jax.protocols import Params, System
from hsa_jax.records import Decoding, Example, Prediction
from hsa_jax.selection.ranking import choose, quote
from hsa_jax.text.sentences import quotable


def predict(params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
    limits = Decoding(
        sentences=decoding.sentences, words=decoding.words, ratio=decoding.ratio, block_trigrams=False
    )
    predictions = []
    for example in examples:
        document = quotable(example.document, example.bounds)
        predictions.append(
            quote(example, document, choose(document.texts, [1] * len(document.texts), limits))
        )
    return predictions


SYSTEM = System(predict)
