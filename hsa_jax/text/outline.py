"""A text's sections, from its record or its headings; and new headings put into a text."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hsa_jax.errors import HsaError
from hsa_jax.records import Example, Section, Span
from hsa_jax.text.paragraphs import parse
from hsa_jax.text.section_tags import DEEPEST


class Outline(NamedTuple):
    paragraphs: Sequence[Span]  # headings are not among them
    sections: list[Section]  # each has a paragraph of its own; none if the text marks none


def paragraphs_of(example: Example) -> Sequence[Span]:
    return example.paragraphs or parse(example.document)[0]


def has_sections(example: Example) -> bool:
    return bool(example.document.strip() and outline(example).sections)


def outline(example: Example) -> Outline:
    """What the record gives, and otherwise what the layout and the headings say."""
    paragraphs, headings = (example.paragraphs, []) if example.paragraphs else parse(example.document)
    # A first heading that stands above all the others is the title of the whole.
    if headings and not headings[0].start and all(h.level > headings[0].level for h in headings[1:]):
        del headings[0]
    sections = example.sections or nest((h.level, h.start, h.title) for h in headings)
    if sections and sections[-1].start > len(paragraphs):
        raise HsaError(
            f"record {example.id!r} has a section that starts at paragraph {sections[-1].start}, "
            f"and only {len(paragraphs)} paragraphs"
        )
    # Of the sections that start together, all but the last are empty.
    kept = {section.start: section for section in sections if section.start < len(paragraphs)}
    return Outline(paragraphs, list(({0: Section(1, 0)} | kept).values()) if kept else [])


def own_headings(example: Example) -> list[Section]:
    """Every one, at its own level: the title and empty parents too."""
    if example.sections or example.paragraphs:
        return list(example.sections or ())
    return [Section(heading.level, heading.start, heading.title) for heading in parse(example.document)[1]]


def nest(headings: Iterable[tuple[int, int, str]]) -> list[Section]:
    """From (level, start, title). A heading's depth counts those above it, so a level may be skipped."""
    levels: list[int] = []
    sections = []
    for level, start, title in headings:
        levels = [*(above for above in levels if above < level), level]
        sections.append(Section(len(levels), start, title))
    return sections


def section_spans(paragraphs: Sequence[Span], sections: Sequence[Section]) -> list[Span]:
    ends = [*(section.start for section in sections[1:]), len(paragraphs)]
    return [(paragraphs[s.start][0], paragraphs[end - 1][1]) for s, end in zip(sections, ends, strict=True)]


def with_headings(text: str, sections: Sequence[Section]) -> Iterator[str]:
    """The text in pieces, with a heading before each section that has none of its own. Nothing is changed.

    Below one of the text's own headings, new ones nest under it, and so leave its hierarchy as it was.
    """
    (paragraphs, own), newline = parse(text), "\r\n" if "\r\n" in text else "\n"
    starts, done = [heading.start for heading in own], 0
    enclosing, shallowest = 0, DEEPEST
    for section in sections:
        above = bisect.bisect_right(starts, section.start)
        if above and starts[above - 1] == section.start:
            continue
        shallowest = min(section.depth, shallowest if above == enclosing else DEEPEST)
        level = (own[above - 1].level if above else 0) + 1 + section.depth - shallowest
        start, enclosing = paragraphs[section.start][0], above
        yield from (text[done:start], f"{'#' * min(level, DEEPEST)} {section.title}{newline}{newline}")
        done = start
    yield text[done:]
