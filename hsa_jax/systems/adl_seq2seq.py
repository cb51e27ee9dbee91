"""The plain ADL encoder and decoder. With no attention, it has nothing to explain."""

from ml_collections import ConfigDict

from hsa_jax.errors import HsaError
from hsa_jax.models.seq2seq import Seq2seq
from hsa_jax.protocols import System
from hsa_jax.tasks.generate import Generate
from hsa_jax.text.vocabulary import Vocabulary


def build(config: ConfigDict, vocabulary: Vocabulary) -> System:
    if config.model.pointer:
        raise HsaError("model.pointer needs attention: use adl_attention")
    task = Generate(Seq2seq, config, vocabulary)
    return System(task.predict, {"likelihood": task}, task.likelihood)
