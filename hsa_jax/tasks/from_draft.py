"""What MetaGen's generator reads and learns to write."""

import itertools
from dataclasses import dataclass

import numpy as np

from hsa_jax.data.groups import accepted
from hsa_jax.data.plain import PlainFeaturizer, Reading
from hsa_jax.records import Decoding, Example
from hsa_jax.selection import draft
from hsa_jax.text.verdicts import without_verdicts
from hsa_jax.tokens import STOP


@dataclass(frozen=True)
class DraftFeaturizer(PlainFeaturizer):
    """The decision, and then as much of the draft as fits, by reviewer.

    The decision is the example's: the true one in training, and the predicted one afterwards.
    """

    def target(self, example: Example) -> str:
        return "" if example.decision is None else without_verdicts(example.summary)

    def read(self, example: Example) -> Reading:
        opening = (
            f"{self.prefix}Decision: {'accept' if accepted(example.decision, example.id) else 'reject'}."
        )
        chosen = draft.within(draft.ranked(example), Decoding(words=self.max_tokens), example.document)
        # The units' own sizes come near, and save most of the tokenising below.
        ends = itertools.accumulate(
            len(ids) - 2 for ids in self.vocabulary.encode([unit.text for unit in chosen])
        )
        chosen = chosen[: max(1, sum(end < self.max_tokens for end in ends))]
        while True:
            reviews = itertools.groupby(sorted(chosen), lambda unit: unit.reviewer)
            parts = (
                f"Reviewer {number + 1}: {' '.join(unit.text for unit in own)}" for number, own in reviews
            )
            ids = self.tokens(" ".join([opening, *parts]))
            if len(ids) < self.max_tokens or len(chosen) == 1:
                source = np.array([*ids[: self.max_tokens - 1], STOP], np.int32)
                return Reading({"source": source}, draft=draft.in_order(chosen)[0])
            chosen.pop()
