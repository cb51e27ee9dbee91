"""The MRG model that reads the decision off its decoder's first state."""

from ml_collections import ConfigDict

from hsa_jax.data.reviews import ThreeReviewFeaturizer
from hsa_jax.models.mrg import Last
from hsa_jax.protocols import System
from hsa_jax.tasks.decide import WriteAndDecide
from hsa_jax.text.vocabulary import Vocabulary


def build(config: ConfigDict, vocabulary: Vocabulary) -> System:
    featurizer = ThreeReviewFeaturizer(vocabulary, config.data.max_tokens, config.data.max_summary)
    task = WriteAndDecide(Last, config, featurizer)
    return System(task.predict, {"likelihood": task}, task.likelihood, groups=True, decide=task.probabilities)
