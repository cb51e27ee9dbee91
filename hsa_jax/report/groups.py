"""One group as the page shows it: each document, with the sentences that entered the draft."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hsa_jax.records import Example, Member, Passage, Prediction


class Document(NamedTuple):
    member: Member
    pieces: list[tuple[str, bool]]  # its text, with whether each part is in the draft


class Group(NamedTuple):
    prediction: Prediction
    example: Example
    documents: list[Document]


def group(example: Example, prediction: Prediction) -> Group:
    documents = [
        Document(member, list(_pieces(text, [p for p in prediction.draft or () if p.document == number])))
        for number, (member, text) in enumerate(zip(example.group, example.texts, strict=True))
    ]
    return Group(prediction, example, documents)


def _pieces(text: str, passages: Sequence[Passage]) -> Iterator[tuple[str, bool]]:
    position = 0
    for _, start, end in passages:
        yield from ((text[position:start], False), (text[start:end], True))
        position = end
    yield text[position:], False
