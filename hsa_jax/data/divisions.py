"""The fields that divide a record's text: its sections, its sentences, and the one that is its summary."""

import math
from collections.abc import Mapping
from typing import Any

from hsa_jax.errors import HsaError
from hsa_jax.records import Section, Span


def is_whole(value: Any, least: Any = -math.inf, most: float = math.inf) -> bool:
    """pandas writes 7 as 7.0 once its column has had a gap."""
    whole = type(value) is int or (type(value) is float and value.is_integer())
    return whole and least <= value <= most


def sections(items: Any, where: str) -> tuple[Section, ...] | None:
    """None unless the field is ours: other corpora use its name for titles or for text."""
    if not isinstance(items, list) or not any(
        isinstance(i, Mapping) and "depth" in i and "start" in i for i in items
    ):
        return None
    found: list[Section] = []
    for item in items:
        depth, start = (item.get("depth"), item.get("start")) if isinstance(item, Mapping) else (None, None)
        if not (is_whole(depth, 1) and is_whole(start, found[-1].start if found else 0)):
            raise HsaError(
                f"{where}: each of 'sections' needs a depth from 1, and a start from 0 that is not "
                f"before the one above it; found {str(item)[:100]}"
            )
        found.append(Section(int(item["depth"]), int(item["start"]), str(item.get("title") or "")))
    return tuple(found)


def bounds(pairs: Any, document: str, where: str) -> tuple[Span, ...] | None:
    """Empty for a record that has the field and no sentence."""
    if pairs is None:
        return None
    if not document.strip():
        return ()
    found: list[Span] = []
    for pair in pairs if isinstance(pairs, list) else [pairs]:
        start: Any
        end: Any
        start, end = pair if isinstance(pair, list | tuple) and len(pair) == 2 else (None, None)
        if not (is_whole(start, found[-1][1] if found else 0) and is_whole(end, start, len(document))):
            raise HsaError(
                f"{where}: 'sent_bounds' must be [start, end] pairs in order, within the text's "
                f"{len(document):,} characters; found {str(pair)[:100]}"
            )
        found.append((int(start), int(end)))
    return tuple(found) if any(document[start:end].strip() for start, end in found) else None


def extract(index: Any, sentences: int, where: str) -> int | None:
    if index is None:
        return None
    if not is_whole(index, 0, sentences - 1):
        raise HsaError(
            f"{where}: 'extractive_summary' must be the index of one of the {sentences} "
            f"'sent_bounds', not {str(index)[:100]}"
        )
    return int(index)
