"""The fields of a group: its documents with their ratings, its references, and its decision."""

import contextlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hsa_jax.errors import HsaError
from hsa_jax.records import POLARITIES, Example, Member, Opinion, joined_spans

SEPARATOR = "\n\n"
# As in "6: Weak accept", "6 (good)" and "6/10"; but not "6-7" or "6,5".
_LABELLED_NUMBER = re.compile(
    r"\s*([-+]?\d+(?:\.\d+)?)\s*(?:/\s*\d+\s*|[:=(].*|[-–\s]\s*[^\W\d].*)?", re.DOTALL
)
_NO_NUMBER = ("", "n/a", "na", "nan", "none", "null")
_REJECTED = re.compile(
    r"reject|declin|withdr|invite.*workshop|workshop track|(?:\bnot\b.*|non-?|un)accept|^(?:no|false|0|0\.0)$"
)
_ACCEPTED = re.compile(r"accept|poster|spotlight|\boral\b|^(?:yes|true|1|1\.0)$")


class Document(NamedTuple):
    text: Any  # it is checked with the record's other text
    rating: float | None
    confidence: float | None
    opinions: tuple[Opinion, ...] | None


def documents(items: Any, where: str) -> list[Document]:
    """From a list of texts, or of objects with a text."""
    if not isinstance(items, list | tuple):
        raise HsaError(f"{where}: 'documents' must be a list, not {type(items).__name__}")
    found = []
    for index, item in enumerate(items):
        given = {str(k).lower(): v for k, v in item.items()} if isinstance(item, Mapping) else {"text": item}
        text = given.get("text", given.get("review", False))
        if not isinstance(text, str | None):
            raise HsaError(f"{where}: document {index} must be text, or an object with a 'text'")
        rating, confidence = (
            number(given.get(n), f"{where}: the {n} of document {index}") for n in ("rating", "confidence")
        )
        opinions = _opinions(given.get("opinions"), f"{where}: the opinions of document {index}")
        found.append(Document(text or "", rating, confidence, opinions))
    return found


def _opinions(items: Any, what: str) -> tuple[Opinion, ...] | None:
    if items is None:
        return None
    found = []
    for item in items if isinstance(items, list | tuple) else [items]:
        phrase, polarity, category = (
            item.get(n) if isinstance(item, Mapping) else None for n in Opinion._fields
        )
        if not (isinstance(phrase, str) and phrase.strip() and str(polarity).lower() in POLARITIES):
            raise HsaError(
                f"{what} each need a 'phrase', and a 'polarity' of {', '.join(POLARITIES)}; "
                f"found {str(item)[:100]!a}"
            )
        phrase = " ".join(phrase.split()).encode(errors="replace").decode()
        found.append(Opinion(phrase, str(polarity).lower(), str(category).lower() if category else None))
    return tuple(found)


def number(value: Any, what: str) -> float | None:
    if value is None or str(value).strip().lower() in _NO_NUMBER:
        return None
    if (match := _LABELLED_NUMBER.fullmatch(str(value))) and math.isfinite(float(match[1])):
        return float(match[1])
    with contextlib.suppress(ValueError):
        if math.isfinite(found := float(str(value))):
            return found
    raise HsaError(f"{what} must be a number, not {str(value)[:60]!r}")


def members(found: Sequence[Document]) -> tuple[Member, ...]:
    spans = joined_spans((document.text for document in found), SEPARATOR)
    return tuple(Member(span, *document[1:]) for span, document in zip(spans, found, strict=True))


def to_fields(example: Example) -> list[dict[str, Any]]:
    given = (
        {"text": text, "rating": member.rating, "confidence": member.confidence}
        | {"opinions": member.opinions and [opinion._asdict() for opinion in member.opinions]}
        for text, member in zip(example.texts, example.group, strict=True)
    )
    return [{name: value for name, value in fields.items() if value is not None} for fields in given]


def as_rating(decision: object) -> float | None:
    """None for a decision that is not a number."""
    with contextlib.suppress(HsaError):
        return number(decision, "")
    return None


def are_ratings(decisions: Iterable[object]) -> bool:
    """0 and 1 alone stand for reject and accept."""
    return any(as_rating(decision) not in (None, 0, 1) for decision in decisions)


def accepted(decision: object, id: object) -> bool | None:
    """None where there is no decision. A paper that was sent on to a workshop track was not accepted."""
    if decision is None:
        return None
    label = str(decision).strip().lower()
    if _REJECTED.search(label):
        return False
    if _ACCEPTED.search(label):
        return True
    raise HsaError(
        f"record {id!r} has the decision {str(decision)[:60]!r}, which is neither accept nor reject"
    )
