"""Files that have a row for each part of a record: SuperPAL's alignments, and OpinionDigest's extractions."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from hsa_jax.data.fields import Record
from hsa_jax.data.relations import to_fields
from hsa_jax.errors import HsaError
from hsa_jax.records import Relation, joined_spans


def _alignments(rows: Sequence[Record]) -> dict[str, Any]:
    """A topic's spans, one a line. Each span of its summary heads those that it is aligned with."""
    aligned: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        ours, theirs = (
            " ".join(row.text([n]).replace("...", " ").split()) for n in ("summarySpanText", "docSpanText")
        )
        if not (ours and theirs):
            raise HsaError(f"{row.where}: an alignment needs both a summarySpanText and a docSpanText")
        aligned[ours][theirs] = None
    lines = list(dict.fromkeys(itertools.chain(aligned, *aligned.values())))
    spans = dict(zip(lines, joined_spans(lines, "\n"), strict=True))
    found = (Relation(spans[head], tuple(map(spans.__getitem__, own))) for head, own in aligned.items())
    return {"document": "\n".join(lines), "aligned_spans": to_fields(found)}


def _extractions(rows: Sequence[Record]) -> dict[str, Any]:
    def opinions(row: Record) -> Iterator[dict[str, Any]]:
        items = row.structure("extractions") or []
        for item in items if isinstance(items, list) else [items]:
            if not (isinstance(item, Mapping) and {"opinion", "aspect", "sentiment"} <= item.keys()):
                raise HsaError(
                    f"{row.where}: each of 'extractions' needs an opinion, an aspect and a sentiment"
                )
            phrase = f"{item['opinion']} {item['aspect']}"
            yield {"phrase": phrase, "polarity": item["sentiment"], "category": item.get("attribute")}

    return {"documents": [{"text": row.text(["content"]), "opinions": list(opinions(row))} for row in rows]}


# By the fields that tell the format; the first says which record a row belongs to.
_FORMATS: dict[tuple[str, ...], Callable[[Sequence[Record]], dict[str, Any]]] = {
    ("topic", "docSpanText", "summarySpanText"): _alignments,
    ("ty_id", "content", "extractions"): _extractions,
}


def regrouped(records: Iterable[Record]) -> Iterator[Record]:
    """Other records pass as they are."""
    records = iter(records)
    for first in records:
        rows = itertools.chain([first], records)
        if not (fields := next((own for own in _FORMATS if all(first.find([name]) for name in own)), None)):
            yield from rows
            return
        groups: dict[str, list[Record]] = defaultdict(list)
        for row in rows:
            if (name := row.value(fields[:1])) is None:
                raise HsaError(f"{row.where}: the record has no {fields[0]!r}, as the file's first has")
            groups[str(name).strip()].append(row)
        for name, own in groups.items():
            yield Record({"id": name, **_FORMATS[fields](own)}, own[0].where)
