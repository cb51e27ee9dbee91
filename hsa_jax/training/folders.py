"""What a workdir and an export have in common: a manifest with the config, and a vocabulary."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from ml_collections import ConfigDict

from hsa_jax.errors import HsaError
from hsa_jax.files import replacing
from hsa_jax.protocols import Params
from hsa_jax.records import Decoding
from hsa_jax.settings.fields import flatten, general_name, pipelined
from hsa_jax.settings.overrides import completed
from hsa_jax.text.kit import Kit
from hsa_jax.text.pretrained import GeneratorVocabulary, PretrainedVocabulary
from hsa_jax.text.vocabulary import VOCABULARIES, Vocabulary

FORMAT = 4
DATA_PATHS = (  # compared by content
    *("data.train", "data.validation", "data.vectors", "vocabulary.file", "data.seeds"),
    *("stages.*.data.train", "stages.*.data.validation"),
)
_MAY_CHANGE = (
    *DATA_PATHS,
    "train.accumulation",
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

    def plain(self) -> tuple[Any, ...]:
        """As it is sent to other processes."""
        return self.config.to_dict(), self.vocabulary, self.fingerprints, self.min_length

    @classmethod
    def from_plain(cls, config: Mapping[str, Any], *others: Any) -> Self:
        return cls(ConfigDict(config), *others)

    @property
    def decoding(self) -> Decoding:
        decoding = Decoding(**self.config.decoding)
        if decoding.min_length is None:
            return decoding.override(min_length=min(self.min_length, decoding.max_length * 3 // 4))
        return decoding

    def require_same(self, config: ConfigDict, field: str) -> None:
        """That `init_from` has the same `pretrained` or `generator`. An export keeps no folder of either."""
        theirs, ours = (c.model.get(field, "") for c in (self.config, config))
        if Path(theirs).name != Path(ours).name:
            raise HsaError(
                f"init_from has model.{field}={theirs or None}, and this config has {ours or None}"
            )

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
            f"{field} has other content"
            for field, content in fingerprints.items()
            if self.fingerprints.get(field) != content and not field.startswith(free)
        ]


@dataclass(frozen=True)
class ModelFolder:
    """It holds only data: reading it runs none of its content, and imports nothing that it names."""

    path: Path
    kind: ClassVar[str]
    manifest_name: ClassVar[str]
    weights_pattern: ClassVar[str]

    @property
    def manifest(self) -> Path:
        return self.path / self.manifest_name

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    def logged(self) -> list[dict[str, Any]]:
        """The rows of metrics.jsonl, without a last line that a kill cut short."""
        lines = self.metrics.read_text(encoding="utf-8").split("\n")[:-1] if self.metrics.exists() else []
        with self._reading():
            return [json.loads(line) for line in lines if line]

    def owns(self, file: Path) -> bool:
        patterns = (
            self.manifest.name,
            self.metrics.name,
            "vocabulary.*",
            "*.safetensors",
            self.weights_pattern,
        )
        return any(file.samefile(ours) for pattern in patterns for ours in self.path.glob(pattern))

    def write(self, run: Run, **extra: object) -> None:
        manifest = {"format": FORMAT, "config": run.config.to_dict(), "fingerprints": run.fingerprints}
        with replacing(self.manifest) as file:
            json.dump({**manifest, "min_length": run.min_length, **extra}, file, indent=2)
        with replacing(self.path / run.vocabulary.filename, "wb") as file:
            file.write(run.vocabulary.data)

    def read(self) -> Run:
        with self._manifest() as manifest:
            config = completed(ConfigDict(manifest["config"]))
            kind = VOCABULARIES[config.vocabulary.kind]
            if config.model.get("pretrained") or config.model.get("generator"):
                kind = GeneratorVocabulary if "generator" in config.model else PretrainedVocabulary
            kind = Kit if pipelined(config) else kind
            vocabulary = kind((self.path / kind.filename).read_bytes())
            return Run(config, vocabulary, manifest["fingerprints"], manifest["min_length"])

    def params(self, run: Run, stage: str | None = None, step: int | None = None) -> Params:
        """The weights, as NumPy arrays."""
        raise NotImplementedError

    @contextmanager
    def _manifest(self) -> Iterator[dict[str, Any]]:
        if not self.manifest.is_file():
            raise HsaError(f"{self.path} is not a workdir or an export: it has no run.json or model.json")
        with self._reading():
            manifest = json.loads(self.manifest.read_text(encoding="utf-8"))
            if manifest["format"] > FORMAT:
                raise HsaError(
                    f"{self.path} has format {manifest['format']}, and this version reads up to {FORMAT}; "
                    "upgrade hsa_jax"
                )
            yield manifest

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
            raise HsaError(
                f"the {self.kind} {self.path} is damaged: {type(error).__name__}: {error}"
            ) from error
