"""What goes into a system, and what comes out."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hsa_jax.errors import HsaError, unknown

ROUGE_NAMES = ("rouge1", "rouge2", "rougeL", "rougeLsum")
SEGMENTATION_NAMES = ("pk", "windowdiff", "boundary_f1", "tag_accuracy", "depth_accuracy")
DECISION_NAMES = ("accuracy", "macro_f1", "log_loss")
ERROR_RATES = ("pk", "windowdiff", "log_loss")  # lower is better
Span = tuple[int, int]  # [start, end) in characters


class Section(NamedTuple):
    """It runs until the next one starts."""

    depth: int  # from 1
    start: int  # its first paragraph, from 0
    title: str = ""


class Member(NamedTuple):
    """One document of a group, such as a review."""

    span: Span  # in the group's `document`, which has them all, with a blank line between
    rating: float | None = None
    confidence: float | None = None


class Passage(NamedTuple):
    """Characters [start, end) of one of a group's documents, which count from 0."""

    document: int
    start: int
    end: int


@dataclass(frozen=True)
class Example:
    """One input record. Missing text is the empty string."""

    id: str | int
    document: str
    summary: str = ""
    # What a record may also say of its document:
    bounds: tuple[Span, ...] | None = None  # where its sentences are
    extract: int | None = None  # which of those is the summary
    paragraphs: tuple[Span, ...] | None = None
    sections: tuple[Section, ...] | None = None
    members: tuple[Member, ...] | None = None  # set for a group
    alternatives: tuple[str, ...] = ()  # references after the first
    prose: bool = False  # the references do not have a sentence a line
    decision: str | float | None = None

    @property
    def references(self) -> tuple[str, ...]:
        return self.summary, *self.alternatives

    @property
    def group(self) -> tuple[Member, ...]:
        """A single document is a group of one."""
        return self.members or (Member((0, len(self.document))),)

    @property
    def texts(self) -> list[str]:
        return [self.document[slice(*member.span)] for member in self.group]

    def blinded(self, ratings: bool = True) -> "Example":
        """Only what a prediction may depend on."""
        members = self.members if ratings else tuple(Member(member.span) for member in self.group)
        return Example(self.id, self.document, members=members)


@dataclass(frozen=True)
class Prediction:
    """One output record. It prints as its summary, or as the headings of its sections."""

    id: str | int
    summary: str = ""  # one sentence a line
    sentences: list[int] | None = None  # indices of the extracted sentences
    spans: list[Span] | None = None  # where those sentences, or the sections, are in the document
    support: list[Span | None] | None = None  # for each word of `summary.split()`, where it was copied from
    truncated: bool | None = None  # True if the model did not reach the end of the document
    error: str | None = None
    unfinished: bool | None = None  # True if the summary was cut off at the length limit
    read: float | None = None  # the share of the text that the model read, if that was not all of it
    sections: list[Section] | None = None
    draft: list[Passage] | None = None  # what a meta-review was written from
    decision: str | None = None  # "accept" or "reject"
    probability: float | None = None  # of that decision

    def __str__(self) -> str:
        return (
            "\n".join(f"{'#' * s.depth} {s.title}" for s in self.sections) if self.sections else self.summary
        )

    def to_record(self) -> dict[str, Any]:
        record = {name: value for name, value in vars(self).items() if value is not None}
        if self.sections:
            del record["summary"]
            record["sections"] = [section._asdict() for section in self.sections]
        if self.draft:
            record["draft"] = [passage._asdict() for passage in self.draft]
        return record

    def deciding(self, acceptance: float) -> "Prediction":
        """With the likelier decision, from the probability of acceptance."""
        decision, probability = ("accept", acceptance) if acceptance > 0.5 else ("reject", 1 - acceptance)
        return dataclasses.replace(self, decision=decision, probability=round(probability, 4))


@dataclass(frozen=True)
class Explanation:
    """What a model made of one document, as far as it can tell."""

    probabilities: dict[Span, float] = field(default_factory=dict)  # by sentence
    terms: dict[Span, dict[str, float]] = field(default_factory=dict)  # the parts of each sentence's logit
    word_weights: dict[Span, float] = field(default_factory=dict)  # by word; a sentence's sum to 1
    attention: list[dict[Span, float]] = field(default_factory=list)  # by word written, and then word read


def _setting(kind: type, default: Any, about: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"kind": kind, "about": about, "low": low, "high": high})


@dataclass(frozen=True)
class Decoding:
    """How scores become a summary. The command line's decoding options are made from these fields."""

    extractive: bool = _setting(bool, False, "choose sentences, in a model that can also write")
    sentences: int | None = _setting(
        int, None, "most sentences to extract (3, unless another limit is set)", 1
    )
    words: int | None = _setting(int, None, "most words to extract", 1)
    ratio: float | None = _setting(float, None, "most words to extract, as a share of the document's", 0, 1)
    threshold: float | None = _setting(float, None, "least probability of an extracted sentence", 0, 1)
    block_trigrams: bool = _setting(bool, True, "never repeat three words in a row")
    beam: int = _setting(int, 4, "beam width; 1 is greedy", 1, 64)
    min_length: int | None = _setting(int, None, "fewest tokens to write")
    max_length: int = _setting(int, 120, "most tokens to write", 1, 4096)
    length_penalty: float = _setting(float, 1.0, "rank beams by log-probability / length ** this", 0, 10)
    temperature: float = _setting(float, 0.0, "sample at this temperature; 0 searches", 0, 100)
    seed: int = _setting(int, 0, "seed for sampling", 0, 2**31 - 1)
    boundary_bias: float = _setting(
        float, 0.0, "for segmenting: above 0, more sections; below, fewer", -20, 20
    )
    ratings: bool = _setting(bool, True, "for meta-reviews: read the reviews' ratings, where they have any")

    def __post_init__(self) -> None:
        for setting in dataclasses.fields(self):
            value, kind = getattr(self, setting.name), setting.metadata["kind"]
            low, high = setting.metadata["low"], setting.metadata["high"]
            if value is None and setting.default is None:
                continue
            if type(value) is not kind and (kind, type(value)) != (float, int):
                raise HsaError(f"{setting.name} must be of type {kind.__name__}, not {value!r}")
            if not low <= value <= high:
                bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
                raise HsaError(f"{setting.name} must be {bounds}, not {value}")
        if (self.min_length or 0) > self.max_length:
            raise HsaError(f"min_length ({self.min_length}) is above max_length ({self.max_length})")

    @property
    def extraction_limits(self) -> list[str]:
        """The settings given that only an extracted summary can follow."""
        return [
            name for name in ("sentences", "words", "ratio", "threshold") if getattr(self, name) is not None
        ]

    def override(self, **settings: Any) -> "Decoding":
        """A copy with other settings. A length limit that is given moves the other out of its way."""
        for name in sorted(settings.keys() - vars(self).keys()):
            raise unknown("decoding setting", name, vars(self))
        shortest, longest = settings.get("min_length"), settings.get("max_length")
        if isinstance(longest, int) and 0 < longest <= (self.min_length or 0):
            settings.setdefault("min_length", longest // 2)
        if isinstance(shortest, int) and shortest > self.max_length:
            settings.setdefault("max_length", shortest + self.max_length // 2)
        return dataclasses.replace(self, **settings)
