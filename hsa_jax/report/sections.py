"""One text as the page shows it: its paragraphs, under the model's sections and the reference's."""

from typing import NamedTuple

from hsa_jax.records import Example, Prediction, Section
from hsa_jax.text.outline import outline


class Paragraph(NamedTuple):
    text: str
    found: Section | None  # the section that starts here, by the model
    given: Section | None  # and by the reference


class Divided(NamedTuple):
    prediction: Prediction
    paragraphs: list[Paragraph]


def divided(example: Example, prediction: Prediction) -> Divided:
    spans, reference = outline(example)
    found, given = (
        {section.start: section for section in own} for own in (prediction.sections or (), reference)
    )
    return Divided(
        prediction,
        [
            Paragraph(example.document[slice(*span)], found.get(i), given.get(i))
            for i, span in enumerate(spans)
        ],
    )
