"""The ADL encoder and decoder with dot-product attention. A second stage can go on at a lower rate."""

from ml_collections import ConfigDict

from hsa_jax.models.seq2seq import AttentionSeq2seq
from hsa_jax.protocols import System
from hsa_jax.tasks.generate import Generate
from hsa_jax.text.vocabulary import Vocabulary


def build(config: ConfigDict, vocabulary: Vocabulary) -> System:
    task = Generate(AttentionSeq2seq, config, vocabulary)
    stages = {name: task for name in ("likelihood", "slow") if name in config.stages}
    return System(task.predict, stages, task.likelihood, task.explain)
