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
_MAY_FOLLOW = np.stack([*[np.ones(len(TAGS), bool)] * MIDDLE, ~OPENS, OPENS])

# A state is a tag at a depth, so that the changes of depth can be kept from leading out of 1 to DEEPEST.
DEEPEST = 6  # as in Markdown
LEVEL, TAG = np.divmod(np.arange(DEEPEST * len(TAGS)), len(TAGS))  # of each state; its depth is LEVEL + 1
MAY_START = (LEVEL == 0) & (TAG == 0)
MAY_FOLLOW = _MAY_FOLLOW[TAG[:, None], TAG] & (LEVEL[:, None] + np.array([*CHANGES, 0, 0])[TAG] == LEVEL)
MAY_END = TAG != MIDDLE


def to_states(sections: Sequence[Section], paragraphs: int) -> list[int]:
    """A legal sequence: it starts at depth 1, and comes as near to each later depth as it may."""
    legal = [Section(1, 0)]
    for section in sections[1:]:
        above = legal[-1].depth
        legal.append(Section(max(above - 4, min(section.depth, above + 4, DEEPEST)), section.start))
    levels = np.repeat([section.depth - 1 for section in legal], sizes(legal, paragraphs))
    return (levels * len(TAGS) + to_tags(legal, paragraphs)).tolist()


def to_tags(sections: Sequence[Section], paragraphs: int) -> list[int]:
    """A change of more than four levels counts as four."""
    tags = []
    for before, section, size in zip(
        [*sections[:1], *sections], sections, sizes(sections, paragraphs), strict=False
    ):
        opening = CHANGES.index(max(-4, min(4, section.depth - before.depth)))
        tags += [opening, *[MIDDLE] * (size - 2), END] if size > 1 else [opening]
    return tags


def to_sections(states: Sequence[int]) -> list[Section]:
    return [Section(1 + int(LEVEL[state]), start) for start, state in enumerate(states) if OPENS[TAG[state]]]


def sizes(sections: Sequence[Section], paragraphs: int) -> list[int]:
    return [end - start for start, end in itertools.pairwise([*(s.start for s in sections), paragraphs])]
