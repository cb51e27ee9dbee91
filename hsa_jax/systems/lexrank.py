"""The sentences most like the rest of the document. It needs no training, and knows no language."""

from collections.abc import Sequence

from hsa_jax.protocols import Params, System
from hsa_jax.records import Decoding, Example, Explanation, Prediction
from hsa_jax.selection.centrality import lexrank
from hsa_jax.selection.ranking import choose, quote
from hsa_jax.text.sentences import Quotable, quotable


def _scores(document: Quotable) -> list[float]:
    """From 0 to 1, and rounded so that the earlier of two equals wins."""
    scores = lexrank(document.texts)
    return (scores / scores.max()).round(9).tolist()


def predict(params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
    documents = ((example, quotable(example.document, example.bounds)) for example in examples)
    return [quote(example, d, choose(d.texts, _scores(d), decoding)) for example, d in documents]


def explain(params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Explanation]:
    documents = (quotable(example.document, example.bounds) for example in examples)
    return [Explanation(dict(zip(d.spans, _scores(d), strict=True))) for d in documents]


SYSTEM = System(predict, explain=explain)
