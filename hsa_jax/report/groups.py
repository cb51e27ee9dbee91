"""One group as the page shows it: each document, with the sentences that the summary rests on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hsa_jax.records import Example, Member, Passage, Prediction


class Document(NamedTuple):
    member: Member
    pieces: list[tuple[str, int | None]]  # its text; a marked part has its offset


class Group(NamedTuple):
    prediction: Prediction
    example: Example
    documents: list[Document]


def group(example: Example, prediction: Prediction) -> Group:
    marked = sorted({*(prediction.draft or ())}.union(*prediction.evidence))
    documents = [
        Document(member, list(_pieces(text, [p for p in marked if p.document == number])))
        for number, (member, text) in enumerate(zip(example.group, example.texts, strict=True))
    ]
    return Group(prediction, example, documents)


def _pieces(text: str, passages: Sequence[Passage]) -> Iterator[tuple[str, int | None]]:
    position = 0
    for _, start, end in passages:
        yield from ((text[position:start], None), (text[start:end], start))
        position = end
    yield text[position:], None
