"""The first sentences of the document."""

from collections.abc import Sequence

from hsa_jax.protocols import Params, System
from hsa_jax.records import Decoding, Example, Prediction
from hsa_jax.selection.ranking import DEFAULT_SENTENCES, extract
from hsa_jax.text.sentences import sentence_spans


def predict(params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
    predictions = []
    for example in examples:
        spans = sentence_spans(example.document)[: decoding.sentences or DEFAULT_SENTENCES]
        predictions.append(extract(example, spans, list(range(len(spans)))))
    return predictions


SYSTEM = System(predict)
