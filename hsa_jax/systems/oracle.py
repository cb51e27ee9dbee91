"""The sentences that match the reference best: about the most that extraction can score."""

from collections.abc import Sequence

from hsa_jax.data.labels import oracle
from hsa_jax.errors import HsaError
from hsa_jax.protocols import Params, System
from hsa_jax.records import Decoding, Example, Prediction
from hsa_jax.selection.ranking import DEFAULT_SENTENCES, quote
from hsa_jax.text.sentences import quotable


def predict(params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
    if decoding.words is not None or decoding.ratio is not None:
        raise HsaError("the oracle is limited by sentences, not by words or ratio")
    predictions = []
    for example in examples:
        if not example.summary.strip():
            raise HsaError(f"the oracle needs reference summaries, and record {example.id!r} has none")
        document = quotable(example.document, example.bounds)
        chosen = oracle(document.texts, example.summary, decoding.sentences or DEFAULT_SENTENCES)
        predictions.append(quote(example, document, chosen))
    return predictions


SYSTEM = System(predict)
