"""MetaGen's first step alone: sentences from a group of reviews, with no training and no decision."""

from collections.abc import Sequence

from hsa_jax.protocols import Params, System
from hsa_jax.records import Decoding, Example, Prediction
from hsa_jax.selection.draft import extract


def predict(params: Params, examples: Sequence[Example], decoding: Decoding) -> list[Prediction]:
    return [extract(example, decoding) for example in examples]


SYSTEM = System(predict, groups=True)
