"""The one training loop."""

import logging
import math
import shutil
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np
from clu import parameter_overview
from ml_collections import ConfigDict

from hsa_jax import sharding
from hsa_jax.data.batching import Batches
from hsa_jax.errors import HsaError, TrainingInterrupted
from hsa_jax.parallel import map_ahead
from hsa_jax.protocols import Params, Task
from hsa_jax.training.checkpoints import Checkpoints, Progress, read_progress, read_state
from hsa_jax.training.reporting import Reporter
from hsa_jax.training.signals import stop_requests
from hsa_jax.training.step import Outcome, TrainState, first_state, learning_rate, make_step
from hsa_jax.training.weights import random_params
from hsa_jax.training.workdir import Workdir

log = logging.getLogger(__name__)

_STEPS_AHEAD = 2  # outcomes are read this many steps late, so the devices never wait for the host
_LEAST_STEPS_BETWEEN_VALIDATIONS = 100


@dataclass(frozen=True)
class Stage:
    name: str
    task: Task
    batches: Batches
    steps: int
    settings: ConfigDict  # the config's `train` section, as this stage has it
    seed: int
    initialize: Callable[[], Params]  # called only if there is no checkpoint
    validate: Callable[[Params], Mapping[str, float]]
    refines: bool = False  # the first weights are a trained model, and stay the best unless they are beaten

    def is_over(self, progress: Progress) -> bool:
        return progress.step >= self.steps or 0 < self.settings.patience <= progress.stale

    def validates_at(self, step: int) -> bool:
        # A small corpus is learnt, and overfitted, in few steps: it is validated each epoch.
        epoch = max(self.batches.steps_per_epoch, _LEAST_STEPS_BETWEEN_VALIDATIONS)
        return step % min(self.settings.validate_every, epoch) == 0 or step == self.steps


def train_stage(stage: Stage, workdir: Workdir) -> None:
    """Trains from the latest checkpoint, if there is one, until the stage is over."""
    folder = workdir.checkpoints(stage.name)
    if folder.exists() and stage.name not in workdir.begun:
        shutil.rmtree(folder)  # its settings, or the weights that it starts from, may have changed
    progress = read_progress(folder) or Progress()
    if not stage.is_over(progress):
        state = _restored(stage, workdir, progress.step) if progress.step else _initial(stage, workdir)
        with (
            Checkpoints(folder) as checkpoints,
            Reporter(workdir, stage.name, stage.task.weights, progress.step, stage.steps) as reporter,
        ):
            if stage.refines and not progress.step:
                _validate(stage, state.result, progress, reporter)
                checkpoints.save(state, progress)
            _train(stage, state, progress, checkpoints, reporter)
    ending = "finished" if progress.step >= stage.steps else "stopped early"
    log.info("Stage %s %s at step %d.", stage.name, ending, progress.step)
    if progress.best_step is not None:
        log.info("Best: step %d, %s %.2f.", progress.best_step, stage.settings.best_by, progress.best_score)


def _restored(stage: Stage, workdir: Workdir, step: int) -> TrainState:
    log.info("Resuming stage %s from step %d.", stage.name, step)
    shapes = jax.eval_shape(lambda: first_state(random_params(stage.task, 0), stage.settings))
    return read_state(workdir.checkpoints(stage.name), step, shapes)


def _initial(stage: Stage, workdir: Workdir) -> TrainState:
    params = stage.initialize()
    overview = parameter_overview.get_parameter_overview(params, include_stats=False)
    (workdir.path / f"parameters-{stage.name}.txt").write_text(overview + "\n", encoding="utf-8")
    count, devices = parameter_overview.count_parameters(params), sharding.mesh().devices
    log.info("Training %s parameters on %d %s device(s).", f"{count:,}", devices.size, devices[0].platform)
    return first_state(params, stage.settings)


def _train(
    stage: Stage, state: TrainState, progress: Progress, checkpoints: Checkpoints, reporter: Reporter
) -> None:
    settings, update = stage.settings, make_step(stage.task, stage.settings)
    running: deque[Outcome] = deque()
    with ThreadPoolExecutor(1) as loader, stop_requests() as stop:
        steps = range(progress.step, stage.steps)
        batches = map_ahead(loader, lambda step: sharding.shard(stage.batches[step]), steps, ahead=4)
        for step, batch in zip(steps, batches, strict=True):
            rate = learning_rate(settings, step, stage.steps)
            state, outcome = update(state, batch, np.int32(stage.seed), np.int32(step), np.float32(rate))
            running.append(outcome)

            validates, stopping = stage.validates_at(step + 1), stop.is_set()
            saves = validates or stopping or (step + 1) % settings.checkpoint_every == 0
            while len(running) > (0 if saves else _STEPS_AHEAD):
                _account(stage, jax.device_get(running.popleft()), progress, reporter)
            if validates:
                _validate(stage, state.result, progress, reporter)
            if saves:
                checkpoints.save(state, progress)
                if stage.is_over(progress):
                    return
            if stopping:
                raise TrainingInterrupted(f"saved step {progress.step}; the same command resumes")


def _account(stage: Stage, outcome: Outcome, progress: Progress, reporter: Reporter) -> None:
    """Counts one finished step, and stops the run if too many in a row were not finite."""
    step = progress.step
    reporter.add(outcome, examples=len(stage.batches.members(step)[1]))
    progress.step += 1
    progress.streak = 0 if outcome.applied else progress.streak + 1
    if not outcome.applied:
        progress.skipped += 1
        losses = [f"the {name} loss" for name, term in outcome.terms.items() if not math.isfinite(term.total)]
        cause = f"{' and '.join(losses) or 'the gradient'} of step {progress.step} is not finite"
        log.warning("Update skipped: %s (kept examples %s).", cause, stage.batches.members(step)[1].tolist())
        if progress.streak >= stage.settings.max_nonfinite:
            raise HsaError(
                f"training stopped after {progress.streak} non-finite updates in a row: {cause}. "
                f"None was applied or saved. Try a lower stages.{stage.name}.train.learning_rate"
            )
    if progress.step % stage.settings.log_every == 0 or stage.validates_at(progress.step):
        rate = learning_rate(stage.settings, step, stage.steps)
        reporter.log_training(progress.step, learning_rate=rate, skipped_updates=progress.skipped)


def _validate(stage: Stage, params: Params, progress: Progress, reporter: Reporter) -> None:
    scores = stage.validate(params)
    score = scores[stage.settings.best_by]
    best = progress.best_score is None or score > progress.best_score
    if best:
        progress.best_step, progress.best_score, progress.stale = progress.step, score, 0
    elif progress.step > stage.settings.warmup * stage.steps:
        progress.stale += 1
    reporter.log_validation(progress.step, scores, best)
