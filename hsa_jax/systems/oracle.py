"""The sentences that match the reference best: about the most that extraction can score."""

from collections.abc import Sequence

from hsa_jax.data.labels import oracle
from hsa_jax.errors import HsaError
from hsa_jax.protocols import Params, System
from hsa_jax.records import Decoding, Example, Prediction
from hsa_jax.selection.ranking import DEFAULT_SENTENCES, extract
from hsa_jax.text.sentences import sentence_spans, sentence_texts


def predict(params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
    predictions = []
    for example in examples:
        if not example.summary.strip():
            raise HsaError(f"the oracle needs reference summaries, and record {example.id!r} has none")
        spans = sentence_spans(example.document)
        limit = decoding.sentences or DEFAULT_SENTENCES
        chosen = oracle(sentence_texts(example.document, spans), example.summary, limit)
        predictions.append(extract(example, spans, chosen))
    return predictions


SYSTEM = System(predict)
