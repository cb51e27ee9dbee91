"""The paragraphs and headings of plain text, Markdown or wiki text, as runs of whole lines."""

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from hsa_jax.records import Span
from hsa_jax.text.layout import blocks
from hsa_jax.text.sentences import stripped

_FRONT_MATTER = re.compile(r"---\s*\n[\w-]+:.*?^---[ \t]*$", re.MULTILINE | re.DOTALL)
_LINE = re.compile(r"(?<![^\n\ufeff])[^\S\n]*+\S.*")
_FENCE = re.compile(r"[ \t]*(?P<marks>`{3,}(?=[^`]*$)|~{3,})(?P<language>.*)")
_HASHES = re.compile(r" {0,3}(?P<marks>#{1,6})\s+(?P<title>\S.*)")
_WIKI = re.compile(r"(?P<marks>=(?: ?=){1,5}) ?(?P<title>[^=\n]{1,200}?) ?(?P=marks)")
_UNDERLINE = re.compile(r" {0,3}(?:={3,}|-{3,})\s*")
_ITEM = re.compile(r"[ \t]*(?:[-*+•◦▪‣–]|\d{1,3}[.)])[ \t]")
_ATTACHED = re.compile(r"[ \t]*(?:[>|]|```|~~~)")  # a quotation, a table's row, code
# A rule, a tag, a comment, or images such as badges.
_DECORATION = re.compile(
    r"\s*(?:[-=*_~](?: ?[-=*_~]){2,}|<[^<>]*>|(?:\[?!\[[^]]*(?:\]\([^)]*\)){1,2} ?)+)\s*"
)
_LONGEST_UNDERLINED, _FEW_RUNS, _LONG_RUN = 160, 3, 2000


class Heading(NamedTuple):
    level: int
    title: str
    start: int  # the paragraph after it
    span: Span


class _Line(NamedTuple):
    """A fence, or a heading with its underline, counts as one."""

    start: int
    end: int
    after_blank: bool
    heading: tuple[int, str] | None = None


def wiki_heading(line: str) -> tuple[int, str] | None:
    """The level and title of "== Life ==", or of " = = Life = = " as WikiText has it."""
    found = _WIKI.fullmatch(line.strip())
    return (found["marks"].count("="), found["title"]) if found else None


def parse(text: str) -> tuple[list[Span], list[Heading]]:
    """A text with nothing but headings or markup is one paragraph."""
    # One kind of line break, and no byte-order mark, with every offset as it was.
    text = text.replace("\r\n", " \n").replace("\r", "\n")
    skipped = text.startswith("\ufeff")
    front = _FRONT_MATTER.match(text, skipped)
    runs: list[list[_Line]] = []
    for line in _lines(text, front.end() if front else skipped):
        if line.heading or line.after_blank or not runs or runs[-1][-1].heading:
            runs.append([])
        runs[-1].append(line)

    prose = [run for run in runs if not run[0].heading]
    # Blank lines that set off no more than headings, or a title, do not say where paragraphs end.
    between = sum(not (a[0].heading or b[0].heading) for a, b in itertools.pairwise(runs))
    by_blank_lines = between >= min(_FEW_RUNS, len(prose) - 1) and between > 0
    paragraphs: list[Span] = []
    headings: list[Heading] = []
    open_list = False
    for run in runs:
        start, end = run[0].start, run[-1].end
        if run[0].heading:
            headings.append(Heading(*run[0].heading, len(paragraphs), stripped(text, start, end)))
            open_list = False
        elif open_list and (_ITEM.match(text, start) or text[start] in " \t"):
            paragraphs[-1] = paragraphs[-1][0], end
        elif not all(_DECORATION.fullmatch(text, line.start, line.end) for line in run):
            whole = by_blank_lines and (between >= _FEW_RUNS or end - start <= _LONG_RUN)
            starts = [start] if whole else list(_starts(text, run))
            paragraphs += itertools.pairwise([*starts, end])
            open_list = any(_ITEM.match(text, line.start) for line in run if line.start >= starts[-1])
    if not paragraphs:
        return [stripped(text, skipped, len(text))], []
    return [(start, stripped(text, start, end)[1]) for start, end in paragraphs], headings


def _lines(text: str, start: int) -> Iterator[_Line]:
    """Those that are not blank."""
    lines = list(_LINE.finditer(text, start))
    blank = [not i or text.count("\n", lines[i - 1].end(), line.start()) > 1 for i, line in enumerate(lines)]
    closers = _closers(lines)
    index, opens_block = 0, True
    while index < len(lines):
        line, last, heading = lines[index][0], closers.get(index, index), None
        if found := _HASHES.fullmatch(line):
            heading = len(found["marks"]), re.sub(r"\s#+$", "", found["title"].rstrip()).rstrip()
        elif last == index and not (heading := wiki_heading(line)):
            underlined = (
                index + 1 < len(lines) and not blank[index + 1] and _UNDERLINE.fullmatch(lines[index + 1][0])
            )
            if (
                underlined
                and (blank[index] or opens_block)
                and len(line) <= _LONGEST_UNDERLINED
                and not (_ITEM.match(line) or _DECORATION.fullmatch(line))
            ):
                last, heading = index + 1, (1 if "=" in lines[index + 1][0] else 2, line.strip())
        yield _Line(lines[index].start(), lines[last].end(), blank[index], heading)
        index, opens_block = last + 1, bool(heading)


def _closers(lines: list[re.Match[str]]) -> dict[int, int]:
    """For each line that opens a fence, the line that closes it: as many of the same marks or more, alone."""
    closers, opened, marks = {}, None, ""
    for index, line in enumerate(lines):
        if not (fence := _FENCE.fullmatch(line[0])):
            continue
        if opened is None:
            opened, marks = index, fence["marks"]
        elif fence["marks"].startswith(marks) and not fence["language"].strip():
            closers[opened], opened = index, None
    return closers


def _starts(text: str, run: list[_Line]) -> Iterator[int]:
    """Where paragraphs start among lines with no blank between: at an indent, or where wrapping stops."""
    first = run[0].start
    ends = [first + block.end for block in blocks(text[first : run[-1].end])]
    yield first
    in_list = False
    for above, line in itertools.pairwise(run):
        indented = text[line.start] in " \t"
        in_list = bool(_ITEM.match(text, line.start)) or (in_list and indented)
        if in_list or _ATTACHED.match(text, line.start) or _DECORATION.fullmatch(text, line.start, line.end):
            continue
        after = bisect.bisect_right(ends, above.start)
        if (indented and text[above.start] not in " \t") or (after < len(ends) and ends[after] <= line.start):
            yield line.start
