"""HSSAS: extracts sentences."""

from ml_collections import ConfigDict

from hsa_jax.models.hssas import Hssas
from hsa_jax.protocols import System
from hsa_jax.tasks.extract import Extract
from hsa_jax.text.vocabulary import Vocabulary


def build(config: ConfigDict, vocabulary: Vocabulary) -> System:
    task = Extract(Hssas, config, vocabulary)
    return System(task.predict, stages={"extraction": task})
