"""The plain MRG model: it writes a meta-review, and decides nothing."""

from ml_collections import ConfigDict

from hsa_jax.data.reviews import ThreeReviewFeaturizer
from hsa_jax.models.mrg import Simple
from hsa_jax.protocols import System
from hsa_jax.tasks.write import Write
from hsa_jax.text.vocabulary import Vocabulary


def build(config: ConfigDict, vocabulary: Vocabulary) -> System:
    featurizer = ThreeReviewFeaturizer(
        vocabulary, config.data.max_tokens, config.data.max_summary, labelled=False
    )
    task = Write(Simple, config, featurizer)
    return System(task.predict, {"likelihood": task}, task.likelihood, groups=True)
