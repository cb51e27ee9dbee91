"""The folder of a run. It needs no pickle, config file or training data to load, and can be moved.

run.json                      the format version, the resolved config, fingerprints of the data
vocabulary.txt or .model
checkpoints/STAGE/STEP/       Orbax
metrics.jsonl, tensorboard/
"""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from hsa_jax.config import completed, flatten, general_name
from hsa_jax.errors import HsaError
from hsa_jax.files import replacing
from hsa_jax.records import Decoding
from hsa_jax.text.vocabulary import VOCABULARIES, Vocabulary

FORMAT = 2
_DATA_PATHS = ("data.train", "data.validation", "data.vectors")  # compared by content instead
_MAY_CHANGE = (
    *_DATA_PATHS,
    "train.log_every",
    "train.checkpoint_every",
    "train.validate_every",
    "train.steps",
    "stages.*.steps",
)


@dataclass(frozen=True)
class Run:
    config: ConfigDict
    vocabulary: Vocabulary
    fingerprints: Mapping[str, str | None]  # by config field
    min_length: int  # from the validation summaries, for a config that sets none

    @property
    def decoding(self) -> Decoding:
        decoding = Decoding(**self.config.decoding)
        if decoding.min_length is None:
            return decoding.override(min_length=min(self.min_length, decoding.max_length * 3 // 4))
        return decoding

    def differences(
        self, config: ConfigDict, fingerprints: Mapping[str, str | None], begun: Collection[str]
    ) -> list[str]:
        """What would make training with these a different run. A stage may change until it has begun."""
        old, new = dict(flatten(self.config.to_dict())), dict(flatten(config.to_dict()))
        free = (
            "decoding.",
            *(f"stages.{name}." for name in {*self.config.stages, *config.stages} - {*begun}),
        )
        fixed = [
            field
            for field in sorted(old.keys() | new.keys())
            if general_name(field) not in _MAY_CHANGE and not field.startswith(free)
        ]
        changed = [f"{f} was {old.get(f)!r}, is {new.get(f)!r}" for f in fixed if old.get(f) != new.get(f)]
        return changed + [
            f"{f} has other content" for f in _DATA_PATHS if self.fingerprints[f] != fingerprints[f]
        ]


@dataclass(frozen=True)
class Workdir:
    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / "run.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    def checkpoints(self, stage: str) -> Path:
        return self.path / "checkpoints" / stage

    @property
    def begun(self) -> set[str]:
        """The stages that have saved an update. Step 0 is only a copy of weights that a stage was given."""
        steps = (path for path in self.path.glob("checkpoints/*/*") if path.name.isdigit())
        return {path.parent.name for path in steps if int(path.name)}

    def owns(self, file: Path) -> bool:
        patterns = (self.manifest.name, self.metrics.name, "vocabulary.*", "checkpoints/**/*")
        return any(file.samefile(ours) for pattern in patterns for ours in self.path.glob(pattern))

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Takes the folder for one run. The system drops the lock when its holder dies."""
        if self.manifest.exists():
            with self._manifest():  # refuses a newer format, or another program's file of this name
                pass
        else:
            names = ["checkpoints", self.metrics.name, *(kind.filename for kind in VOCABULARIES.values())]
            if taken := [name for name in names if (self.path / name).exists()]:
                raise HsaError(f"{self.path} is not a workdir, and training would overwrite its {taken[0]}")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise HsaError(f"another run is training in {self.path}") from None
        with lock:
            yield

    def write(self, run: Run) -> None:
        manifest = {"format": FORMAT, "config": run.config.to_dict(), "fingerprints": run.fingerprints}
        with replacing(self.manifest) as file:
            json.dump({**manifest, "min_length": run.min_length}, file, indent=2)
        with replacing(self.path / run.vocabulary.filename, "wb") as file:
            file.write(run.vocabulary.data)

    def read(self) -> Run:
        with self._manifest() as manifest:
            config = completed(ConfigDict(manifest["config"]))
            kind = VOCABULARIES[config.vocabulary.kind]
            vocabulary = kind((self.path / kind.filename).read_bytes())
            return Run(config, vocabulary, manifest["fingerprints"], manifest["min_length"])

    @contextmanager
    def _manifest(self) -> Iterator[dict[str, Any]]:
        if not self.manifest.is_file():
            raise HsaError(f"{self.path} is not a workdir: it has no {self.manifest.name}")
        try:
            manifest = json.loads(self.manifest.read_text(encoding="utf-8"))
            if manifest["format"] > FORMAT:
                raise HsaError(
                    f"{self.path} has format {manifest['format']}, and this version reads up to {FORMAT}; "
                    "upgrade hsa_jax"
                )
            yield manifest
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
            raise HsaError(f"the workdir {self.path} is damaged: {type(error).__name__}: {error}") from error
