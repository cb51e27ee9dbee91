"""Sections as a tag for each paragraph, as SmartTab has them.

B{Δ} opens a section that is Δ levels below the one before; E closes it; M lies between. A section of one
paragraph is just B{Δ}.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from hsa_jax.records import Section

CHANGES = (0, 1, 2, 3, 4, -1, -2, -3, -4)
TAGS = (*(f"B{change}" for change in CHANGES), "M", "E")
MIDDLE, END = len(CHANGES), len(CHANGES) + 1
OPENS = np.arange(len(TAGS)) < MIDDLE

# start → B0;  B → B, M or E;  M → M or E;  E → B;  the end follows B or E.
MAY_START = np.arange(len(TAGS)) == 0
MAY_FOLLOW = np.stack([*[np.ones(len(TAGS), bool)] * MIDDLE, ~OPENS, OPENS])  # [from, to]
MAY_END = np.arange(len(TAGS)) != MIDDLE


def to_tags(sections: Sequence[Section], paragraphs: int) -> list[int]:
    """A change of more than four levels counts as four."""
    tags = []
    for before, section, size in zip(
        [*sections[:1], *sections], sections, sizes(sections, paragraphs), strict=False
    ):
        opening = CHANGES.index(max(-4, min(4, section.depth - before.depth)))
        tags += [opening, *[MIDDLE] * (size - 2), END] if size > 1 else [opening]
    return tags


def to_sections(tags: Sequence[int]) -> list[Section]:
    starts = [start for start, tag in enumerate(tags) if tag < MIDDLE]
    depths = itertools.accumulate(CHANGES[tags[start]] for start in starts)
    return [Section(1 + depth, start) for depth, start in zip(depths, starts, strict=True)]


def sizes(sections: Sequence[Section], paragraphs: int) -> list[int]:
    return [end - start for start, end in itertools.pairwise([*(s.start for s in sections), paragraphs])]
