"""The ADL token tagger: extracts the sentences whose tokens score highest."""

from ml_collections import ConfigDict

from hsa_jax.models.tagger import Tagger
from hsa_jax.protocols import System
from hsa_jax.tasks.tag import Tag
from hsa_jax.text.vocabulary import Vocabulary


def build(config: ConfigDict, vocabulary: Vocabulary) -> System:
    task = Tag(Tagger, config, vocabulary)
    return System(task.predict, {"tagging": task}, explain=task.explain)
