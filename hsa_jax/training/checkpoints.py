"""One stage's checkpoints: the latest, and the best by validation score."""

import dataclasses
import json
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from etils import epath

from hsa_jax import sharding
from hsa_jax.errors import HsaError
from hsa_jax.protocols import Params
from hsa_jax.training.step import TrainState


@dataclass
class Progress:
    """All that a run must remember besides its arrays. The step fixes the data order and the randomness."""

    step: int = 0
    best_step: int | None = None
    best_score: float | None = None
    stale: int = 0  # validations since the best
    skipped: int = 0  # non-finite updates
    streak: int = 0  # of those, how many came last in a row


class Checkpoints:
    """Saves in the background. Leaving the `with` block waits for the last save."""

    def __init__(self, folder: Path) -> None:
        policies = ocp.checkpoint_managers
        rank = operator.itemgetter("rank")
        best = policies.BestN(get_metric_fn=rank, n=1, keep_checkpoints_without_metrics=False)
        # Orbax needs both: without `best_fn` it forgets the scores on a restart, and deletes the best.
        options = ocp.CheckpointManagerOptions(
            best_fn=rank,
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
            cleanup_tmp_directories=True,
        )
        self.folder = folder
        self._manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *error: object) -> None:
        self._manager.close()

    def save(self, state: TrainState, progress: Progress) -> None:
        trees = {name: ocp.args.StandardSave(tree) for name, tree in _parts(state).items()}
        items = ocp.args.Composite(**trees, progress=ocp.args.JsonSave(dataclasses.asdict(progress)))
        # Each new best outranks the earlier ones, whatever the metric.
        rank = progress.step + 1 if progress.best_step == progress.step else 0
        self._manager.save(progress.step, args=items, metrics={"rank": rank}, force=True)


def _parts(state: TrainState) -> dict[str, Any]:
    return {name: tree for name, tree in state._asdict().items() if tree is not None}


def saved_steps(folder: Path) -> list[int]:
    """Finished checkpoints only: one that is being written has a longer name."""
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdigit())


def read_progress(folder: Path) -> Progress | None:
    """That of the latest checkpoint."""
    if not (steps := saved_steps(folder)):
        return None
    with _reading(folder / str(steps[-1])) as path:
        return Progress(**json.loads((path / "progress" / "metadata").read_text()))


def read_state(folder: Path, step: int, shapes: TrainState) -> TrainState:
    return TrainState(
        **{name: _restore(folder / str(step) / name, tree) for name, tree in _parts(shapes).items()}
    )


def read_params(folder: Path, step: int | None = None, averaged: bool = False) -> Params:
    """By default the best weights; the latest, if none has been validated yet."""
    steps, progress = saved_steps(folder), read_progress(folder)
    if progress is None:
        raise HsaError(f"{folder} has no checkpoint yet")
    if step is None:
        step = progress.step if progress.best_step is None else progress.best_step
    if step not in steps:
        raise HsaError(f"{folder} has no step {step}; it has {', '.join(map(str, steps))}")
    return _restore(folder / str(step) / ("average" if averaged else "params"))


def _restore(folder: Path, shapes: Any = None) -> Any:
    """Onto this process's devices, however many saved it."""
    with _reading(folder) as path:
        handler, item = ocp.StandardCheckpointHandler(), epath.Path(path)
        shapes = handler.metadata(item).tree if shapes is None else shapes
        place = sharding.replicated()
        target = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), shapes)
        return handler.restore(item, args=ocp.args.StandardRestore(target))


@contextmanager
def _reading(folder: Path) -> Iterator[Path]:
    try:
        yield folder.resolve()
    except Exception as error:  # Orbax and TensorStore raise many kinds, plain Exception among them
        reason = str(error).partition("\n")[0][:200]
        raise HsaError(f"the checkpoint {folder} is damaged or incomplete: {reason}") from error
