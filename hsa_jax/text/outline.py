"""A text's paragraphs, the sections that its headings make of them, and new headings put between them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hsa_jax.errors import HsaError
from hsa_jax.records import Example, Section, Span
from hsa_jax.text.layout import blocks
from hsa_jax.text.sentences import stripped

_HASHES = re.compile(r" {0,3}(?P<marks>#{1,6})[ \t]+(?P<title>.*)")
_WIKI = re.compile(r"(?P<marks>=(?: ?=){1,5}) ?(?P<title>[^=\n]{1,200}?) ?(?P=marks)")
_UNDERLINED = re.compile(r"(?P<title>\S.{,160})\n(?P<marks>[=-])(?P=marks){2,}")
_FRONT_MATTER = re.compile(r"---\s*\n[\w-]+:")
_ATTACHED = re.compile(
    r"[ \t]*(?:[-*+•◦▪‣–>|<=]|```|~~~|\d{1,3}[.)][ \t])"
)  # an item, a row, code, an underline


class Outline(NamedTuple):
    paragraphs: Sequence[Span]  # headings are not among them
    sections: list[Section]  # each has a paragraph of its own; none if the text marks none


def outline(example: Example) -> Outline:
    """What the record gives, and otherwise what the layout and the Markdown or wiki headings say."""
    paragraphs, sections = (example.paragraphs, []) if example.paragraphs else _parse(example.document)
    if example.sections and example.sections[-1].start > len(paragraphs):
        raise HsaError(
            f"record {example.id!r} has a section that starts at paragraph {example.sections[-1].start}, "
            f"and only {len(paragraphs)} paragraphs"
        )
    # Of the sections that start together, all but the last are empty.
    kept = {s.start: s for s in example.sections or sections if s.start < len(paragraphs)}
    return Outline(paragraphs, list(({0: Section(1, 0)} | kept).values()) if kept else [])


def nest(headings: Iterable[tuple[int, int, str]]) -> list[Section]:
    """From (level, start, title). A heading's depth counts those above it, so a level may be skipped."""
    levels: list[int] = []
    sections = []
    for level, start, title in headings:
        levels = [*(above for above in levels if above < level), level]
        sections.append(Section(len(levels), start, title))
    return sections


def wiki_heading(line: str) -> tuple[int, str] | None:
    """The level and title of "== Life ==", or of " = = Life = = " as WikiText has it."""
    found = _WIKI.fullmatch(line.strip())
    return (found["marks"].count("="), found["title"]) if found else None


def section_spans(paragraphs: Sequence[Span], sections: Sequence[Section]) -> list[Span]:
    ends = [*(section.start for section in sections[1:]), len(paragraphs)]
    return [(paragraphs[s.start][0], paragraphs[end - 1][1]) for s, end in zip(sections, ends, strict=True)]


def with_headings(text: str, sections: Sequence[Section], spans: Sequence[Span]) -> Iterator[str]:
    """The text in pieces, with a heading before each section that has none of its own. Nothing is changed."""
    newline, done, before = "\r\n" if "\r\n" in text else "\n", 0, 0
    for section, (start, end) in zip(sections, spans, strict=True):
        gap = _line_feeds(text[before:start])
        if not gap.strip() or not any(_heading(gap[slice(*span)]) for span in _units(gap)):
            yield text[done:start]
            yield f"{'#' * section.depth} {section.title}{newline}{newline}"
            done = start
        before = end
    yield text[done:]


def _parse(text: str) -> tuple[list[Span], list[Section]]:
    text, paragraphs, headings = _line_feeds(text), list[Span](), []
    for start, end in _units(text):
        if heading := _heading(text[start:end]):
            headings.append((heading[0], len(paragraphs), heading[1]))
        elif start or not _FRONT_MATTER.match(text):
            paragraphs.append((start, end))
    # A first heading that stands above all the others is the title of the whole.
    if headings and not headings[0][1] and all(level > headings[0][0] for level, _, _ in headings[1:]):
        del headings[0]
    return (paragraphs, nest(headings)) if paragraphs else ([stripped(text, 0, len(text))], [])


def _line_feeds(text: str) -> str:
    """With \\n alone for a line break, and every offset as it was."""
    return text.replace("\r\n", " \n").replace("\r", "\n")


def _heading(unit: str) -> tuple[int, str] | None:
    if found := _HASHES.fullmatch(unit):
        return len(found["marks"]), found["title"].rstrip("#").strip()
    if (found := _UNDERLINED.fullmatch(unit)) and not unit.startswith(("---", "```")):
        return 1 if found["marks"] == "=" else 2, found["title"].strip()
    return wiki_heading(unit)


def _units(text: str) -> list[Span]:
    """Headings and paragraphs, as whole lines. A list, a table or code stays with the line above it."""
    units: list[Span] = []
    takes_more = False
    for block in blocks(text):
        first, end = stripped(text, block.start, block.end)
        if first == end:
            continue
        start = text.rfind("\n", 0, first) + 1
        is_heading = bool(_heading(text[start:end]))
        touches = takes_more and text.count("\n", units[-1][1], start) <= 1
        if touches and not is_heading and _ATTACHED.match(text, start):
            units[-1] = units[-1][0], end
        else:
            units.append((start, end))
            takes_more = not is_heading
    return units
