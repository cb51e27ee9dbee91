"""The fields of a group: its documents with their ratings, its references, and its decision."""

import contextlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hsa_jax.errors import HsaError
from hsa_jax.records import Example, Member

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
        numbers = (
            number(given.get(n), f"{where}: the {n} of document {index}") for n in ("rating", "confidence")
        )
        found.append(Document(text or "", *numbers))
    return found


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
    starts = itertools.accumulate((len(document.text) + len(SEPARATOR) for document in found), initial=0)
    return tuple(
        Member((start, start + len(text)), *numbers)
        for start, (text, *numbers) in zip(starts, found, strict=False)
    )


def to_fields(example: Example) -> list[dict[str, Any]]:
    given = (
        {"text": text, "rating": member.rating, "confidence": member.confidence}
        for text, member in zip(example.texts, example.group, strict=True)
    )
    return [{name: value for name, value in fields.items() if value is not None} for fields in given]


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
