"""`hsa summarize`: text for people."""

import dataclasses
import logging
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hsa_jax import buckets
from hsa_jax.cli.predicting import chosen_model
from hsa_jax.data.formats import is_record_format
from hsa_jax.data.readers import Corpus
from hsa_jax.errors import HsaError
from hsa_jax.files import read_text
from hsa_jax.loading import load
from hsa_jax.records import Example
from hsa_jax.text.outline import outline, section_spans

log = logging.getLogger(__name__)

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a terminal would obey these
_OWN_HEADINGS = "headings"


class _Part(NamedTuple):
    """A text, or one section of it."""

    example: Example
    number: int  # of its text
    heading: str = ""


def summarize(args: Namespace) -> None:
    if not args.files:
        say_if_waiting()
    if args.files.count("-") > 1:
        raise HsaError("standard input (-) can be read only once")
    examples = [example for name in args.files or ["-"] for example in _documents(name, args)]
    model = chosen_model(args)
    if model.system.segments:
        raise HsaError(f"{args.model} finds sections; for a summary of each, give it as --sections")
    parts = list(_parts(examples, args))
    empty, before = [], None
    for part, prediction in zip(parts, model.predict(part.example for part in parts), strict=True):
        name = _one_line(str(prediction.id))
        if before is not None:
            print()
        if len(examples) > 1 and part.number != before:
            print(f"==> {name} <==")
        before = part.number
        if prediction.error:
            empty.append(name)
            continue
        if part.heading:
            print(_one_line(part.heading))
        print(_printable(prediction.summary), flush=True)
        if prediction.read is not None:
            log.info("%s: the model read %.3g%% of the text.", name, 100 * prediction.read)
    if empty:
        raise HsaError(f"no text in {empty[0]}" + (f" and {len(empty) - 1} more" if empty[1:] else ""))


def say_if_waiting() -> None:
    if sys.stdin.isatty():
        log.info("Reading standard input; end it with Ctrl-D.")


def _parts(examples: Sequence[Example], args: Namespace) -> Iterator[_Part]:
    if args.sections not in (None, _OWN_HEADINGS):
        segmenter = load(args.sections)
        if not segmenter.system.segments:
            raise HsaError(
                f"--sections takes a segmenter or `{_OWN_HEADINGS}`, and {args.sections} is a summarizer"
            )
        bias = {} if args.boundary_bias is None else {"boundary_bias": args.boundary_bias}
        found = zip(examples, segmenter.predict(examples, **bias), strict=True)
        examples = [dataclasses.replace(example, sections=tuple(p.sections or ())) for example, p in found]
    for number, example in enumerate(examples):
        paragraphs, sections = outline(example) if args.sections and example.document.strip() else ([], [])
        if not sections:
            yield _Part(example, number)
            continue
        for section, (start, end) in zip(sections, section_spans(paragraphs, sections), strict=True):
            heading = f"{'#' * section.depth} {section.title}" if section.title else ""
            if (text := example.document[start:end]).strip():
                yield _Part(Example(example.id, text, example.summary), number, heading)


def _documents(name: str, args: Namespace) -> Iterator[Example]:
    """A file is one text, whatever its name, unless its suffix says that it holds records."""
    if name == "-":
        yield Example("standard input", read_text(None))
    elif (path := buckets.local(name)).exists() and not path.is_dir() and not is_record_format(path):
        yield Example(name, read_text(path))
    else:
        yield from Corpus(name, args.document_field, args.summary_field, needs=("document",))


def _one_line(text: str) -> str:
    return _printable(" ".join(text.split()))


def _printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return CONTROLS.sub("\ufffd", text).encode(encoding, "replace").decode(encoding)
