"""Sentence boundaries, as character offsets into the text."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import nupunkt

from hsa_jax.records import Span
from hsa_jax.text.layout import blocks

# The splitter knows only Latin stops. These end Chinese, Japanese, Indic and Arabic-script sentences.
_OTHER_STOP = re.compile(r"[。！？।॥؟۔]+[”’」』）]*\s*")
_INCHES = re.compile(r'"(?<=\d")')  # the mark comes first, for a fast search
_PUNCTUATED = re.compile(r"""[.!?…,;:。！？।॥؟۔][ "'”’」』)]*$""")
_LONG_WORD = re.compile(r"(?<!\S)\S{500,}")
# Text that runs on for longer, such as a transcript with no stops, is cut at a line's or a word's end.
_LONGEST_SENTENCE = 2000
_PIECE = re.compile(r".{1,300}\Z|.{40,300}?(?:[.!?;]\s|\n)|.{1,300}\s|.{1,300}", re.DOTALL)


class Quotable(NamedTuple):
    """The sentences that a summary may quote."""

    numbers: list[int]  # their indices in `sentence_spans`
    spans: list[Span]
    texts: list[str]


def sentence_spans(text: str, bounds: Sequence[Span] | None = None) -> list[Span]:
    """The sentences of raw or pre-tokenised text. A heading or a table's row counts as one.

    A record's own `bounds` are taken as they are, but for white space. A blank one keeps its place.
    """
    return [span for span, _ in _sentences(text, bounds)]


def quotable(text: str, bounds: Sequence[Span] | None = None) -> Quotable:
    """All sentences but headings, code and tables; or those too, if the text has nothing else."""
    sentences = list(_sentences(text, bounds))
    numbers = [number for number, (_, prose) in enumerate(sentences) if prose] or list(range(len(sentences)))
    spans = [sentences[number][0] for number in numbers]
    return Quotable(numbers, spans, sentence_texts(text, spans))


def stripped(text: str, start: int, end: int) -> Span:
    """The span without the white space at its ends."""
    part = text[start:end].lstrip()
    return end - len(part), end - len(part) + len(part.rstrip())


def _sentences(text: str, bounds: Sequence[Span] | None) -> Iterator[tuple[Span, bool]]:
    if bounds:
        yield from ((span, span[0] < span[1]) for span in (stripped(text, *bound) for bound in bounds))
        return
    for offset, stop, prose in blocks(text):
        block = text[offset:stop]
        starts = {0, len(block)}
        if prose:
            starts.update(_starts(block), (match.end() for match in _OTHER_STOP.finditer(block)))
        for start, end in itertools.pairwise(sorted(starts)):
            if end - start > _LONGEST_SENTENCE:
                starts.update(piece.end() for piece in _PIECE.finditer(block, start, end))
        for start, end in itertools.pairwise(sorted(starts)):
            if sentence := block[start:end].strip():
                first = offset + block.index(sentence[0], start)
                yield (first, first + len(sentence)), prose


def _starts(text: str) -> Iterator[int]:
    quotes = 0
    # The splitter takes quadratic time over a very long word, such as minified code, so it sees a plain one.
    plain = text
    if any(" " not in text[start : start + 250] for start in range(0, len(text) - 250, 250)):  # a quick test
        plain = _LONG_WORD.sub(lambda word: word[0][-20:].rjust(len(word[0]), "x"), text)
    for start, end in nupunkt.sentence_spans(plain.replace("![", "[["), paragraph_breaks=False):  # images
        quotes += text.count('"', start, end) - len(_INCHES.findall(text, start, end))
        # Tokenised text spaces opening and closing quotes alike, and the splitter takes every one
        # after a full stop for closing. The odd ones open the next sentence.
        opens = quotes % 2 and end < len(text) and text.endswith((' . "', ' ! "', ' ? "', '" "'), start, end)
        yield end - 1 if opens else end


def sentence_texts(text: str, spans: list[Span]) -> list[str]:
    """Each span on one line, with its white space collapsed."""
    return [" ".join(text[start:end].split()) for start, end in spans]


def summary_sentences(summary: str) -> list[str]:
    """A reference's lines, which often have no full stop; or its sentences, if it is one line."""
    lines = [" ".join(line.split()) for line in summary.splitlines() if line.strip()]
    return lines if len(lines) > 1 else sentence_texts(summary, sentence_spans(summary))


def with_stops(summary: str) -> str:
    """A reference of several lines as running text. Without stops, nothing would show where each ends."""
    lines = [line.strip() for line in summary.splitlines() if line.strip()]
    if len(lines) < 2:
        return summary
    cased = summary != summary.lower()
    return " ".join(
        line if _PUNCTUATED.search(line) or (cased and following[:1].islower()) else f"{line}."  # or wrapped
        for line, following in itertools.pairwise([*lines, ""])
    )
