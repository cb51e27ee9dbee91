"""Pairing a file of predictions with references, by id."""

from collections import Counter
from collections.abc import Collection, Sequence

from hsa_jax.data.readers import Corpus, Record
from hsa_jax.errors import HsaError
from hsa_jax.records import Example, Prediction


def read_predictions(paths: str, field: str | None = None) -> list[Prediction]:
    corpus = Corpus(paths, summary_field=field, needs=("summary",))
    names = corpus.names["summary"]
    return [_prediction(record, position, names) for position, record in enumerate(corpus.records())]


def _prediction(record: Record, position: int, names: Sequence[str]) -> Prediction:
    error = record.fields.get("error")
    if record.find(names) is None and not error:
        raise HsaError(f"{record.where}: the record has no {names[0]!r}")
    return Prediction(
        record.id(position), record.text(names), _sentences(record), error=str(error) if error else None
    )


def _sentences(record: Record) -> list[int] | None:
    # Indices mean something only under our own splitting, and our predictions have spans beside them.
    if record.fields.get("spans") is None or record.fields.get("sentences") is None:
        return None
    try:
        return [int(str(index).removesuffix(".0")) for index in record.fields["sentences"]]
    except (TypeError, ValueError):
        raise HsaError(f"{record.where}: 'sentences' must be a list of whole numbers") from None


def match(predictions: Sequence[Prediction], examples: Sequence[Example]) -> list[Prediction]:
    """The predictions in the examples' order. Anything but one for each is refused. 7 and "7" are one id."""
    ours, theirs = Counter(str(p.id) for p in predictions), Counter(str(example.id) for example in examples)
    _refuse([id for id, count in ours.items() if count > 1], "repeated in the predictions")
    _refuse([id for id, count in theirs.items() if count > 1], "repeated in the references")
    _refuse([id for id in theirs if id not in ours], "missing from the predictions")
    _refuse([id for id in ours if id not in theirs], "unknown to the references")
    by_id = {str(prediction.id): prediction for prediction in predictions}
    return [by_id[id] for id in theirs]


def _refuse(ids: Collection[str], fault: str) -> None:
    if ids:
        raise HsaError(f"{len(ids)} id(s) are {fault}, such as {', '.join(map(repr, list(ids)[:3]))}")
