"""Sentence boundaries, as character offsets into the text."""

import re
from collections.abc import Iterator

import nupunkt

from hsa_jax.records import Span

# The splitter knows only Latin stops. These end Chinese, Japanese, Indic and Arabic-script sentences.
_OTHER_STOP = re.compile(r"[。！？।॥؟۔]+[”’」』）]*\s*")
_INCHES = re.compile(r'(?<=\d)"')


def sentence_spans(text: str) -> list[Span]:
    """The sentences of raw or pre-tokenised text. They hold all of it but the white space between them."""
    starts = sorted({0, *_starts(text), *(stop.end() for stop in _OTHER_STOP.finditer(text))})
    spans = []
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        if sentence := text[start:end].strip():
            first = text.index(sentence[0], start)
            spans.append((first, first + len(sentence)))
    return spans


def _starts(text: str) -> Iterator[int]:
    quotes = 0
    for start, end in nupunkt.sentence_spans(text):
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
