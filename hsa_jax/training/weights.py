"""The weights that a model or a run starts from: random, pretrained vectors, or another run's."""

import logging
from pathlib import Path

import jax
import numpy as np
from flax import nnx
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from hsa_jax import sharding
from hsa_jax.config import stage_settings
from hsa_jax.errors import HsaError, unknown
from hsa_jax.protocols import Params, System, Task
from hsa_jax.text.vectors import read_vectors
from hsa_jax.text.vocabulary import Vocabulary
from hsa_jax.training.checkpoints import read_params, saved_steps
from hsa_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


def random_params(task: Task, seed: int) -> Params:
    def initialize(key: jax.Array) -> Params:
        return nnx.to_pure_dict(nnx.state(task.network(nnx.Rngs(key))))

    return jax.jit(initialize, out_shardings=sharding.replicated())(jax.random.key(seed))


def with_vectors(params: Params, path: Path, vocabulary: Vocabulary) -> Params:
    table = np.array(params["embedding"]["table"])
    vectors = read_vectors(path, vocabulary, table.shape[1])
    table[list(vectors)] = list(vectors.values())
    log.info("Pretrained vectors cover %s of %s tokens.", f"{len(vectors):,}", f"{len(table):,}")
    return {**params, "embedding": {"table": sharding.replicate(table)}}


def warm_start(params: Params, donor: Params) -> Params:
    """Takes every array that `donor` has under the same name; the rest stay as they are."""
    ours, theirs = flatten_dict(params, sep="."), flatten_dict(donor, sep=".")
    shared = sorted(ours.keys() & theirs.keys())
    for name in shared:
        if ours[name].shape != theirs[name].shape:
            raise HsaError(
                f"init_from has {name} of shape {theirs[name].shape}, and this config needs "
                f"{ours[name].shape}; give both the same sizes"
            )
    log.info("Starting from %d trained arrays; %d are new.", len(shared), len(ours) - len(shared))
    return unflatten_dict(ours | {name: theirs[name] for name in shared}, sep=".")


def trained_params(
    workdir: Workdir, config: ConfigDict, system: System, stage: str | None = None, step: int | None = None
) -> Params:
    """By default, the best weights of the last stage that has begun; with `step`, of the last that has it."""
    if stage is None:
        begun = [name for name in system.stages if name in workdir.begun]
        if not begun:
            raise HsaError(f"{workdir.path} has no checkpoint yet")
        stage = ([name for name in begun if step in saved_steps(workdir.checkpoints(name))] or begun)[-1]
    if stage not in system.stages:
        raise unknown("stage", stage, system.stages)
    return read_params(workdir.checkpoints(stage), step, bool(stage_settings(config, stage).average))
