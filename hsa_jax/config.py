"""The defaults that configs share, and loading, overriding and checking a config."""

import copy
import dataclasses
import math
import re
import runpy
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from hsa_jax.errors import HsaError, unknown
from hsa_jax.records import DECISION_NAMES, PART_NAMES, ROUGE_NAMES, SEGMENTATION_NAMES, Decoding

_PACKAGE = Path(__file__).parent
# configs/ is inside the package once installed, and beside it in a checkout.
_BUILT_IN = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

# The fields that a hierarchical encoder, any pointer decoder and Paulus's add. docs/configs.md explains them.
HIERARCHICAL = {
    "data": {"max_sentences": 50, "max_words": 64, "row_length": 128, "oracle_sentences": 3},
    "model": {"attention": 128, "position": 32, "head": "structured", "head_input": "sentence_lstm"},
}
POINTER: dict[str, dict[str, Any]] = {
    "data": {"max_summary": 100},
    "model": {"pointer": True, "output": "narrow", "output_size": 0, "scheduled_sampling": 0.0},
}
DECODER = {
    **POINTER,
    "model": {**POINTER["model"], "intra_temporal": True, "intra_decoder": True, "continuation": 0},
}
# A pretrained encoder takes the place of the word-level one once `model.pretrained` names it.
PRETRAINED: dict[str, dict[str, Any]] = {
    "model": {"pretrained": "", "finetune": False, "pooling": "mean"},
    "train": {"pretrained_rate": 0.05},
}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# The embedding and the stacked encoder of the three ADL baselines; and the course's settings.
ADL = {
    "data": {"max_tokens": 400},
    "vocabulary": {"kind": "folded", "size": 30_000},
    "model": {"embedding": 300, "cell": "gru", "layers": 2},
}
ADL_PAPER = {
    "vocabulary": {"size": 113_377},
    "model": {"freeze_embedding": True},
    "train": {
        "learning_rate": 1e-3,
        "schedule": "constant",
        "warmup": 0.0,
        "weight_decay": 0.0,
        "patience": 0,
    },
}
ADL_WRITER = {
    "data": {"max_summary": 80},
    "model": {**POINTER["model"], "pointer": False, "units": 150, "dropout": 0.25},
    "train": {"batch_size": 64},
    "stages": {"likelihood": {"steps": 11_000}},
    "decoding": {"beam": 1, "max_length": 80},
}
ADL_WRITER_CPU = {  # one recipe for both, so that they differ in their decoders alone
    "data": {"max_tokens": 96, "max_summary": 32},
    "vocabulary": {"size": 16_000},
    "model": {"embedding": 50, "units": 96, "dropout": 0.1},
    "train": {"learning_rate": 4e-3, "validate_every": 1200, "buckets": {"source": 1, "target": 1}},
    "stages": {"likelihood": {"steps": 6000}},
}
# A second stage, which is off until it is given steps. A system that extracts has its own reward.
SELF_CRITICAL = {
    "stages": {
        "self_critical": {
            "steps": 0,
            "reward": "1.5*rouge1 + rouge2 + 0.5*rougeL + 0.35*recall - 0.5*repetition - 0.1*unfinished",
            "samples": 4,
            "baseline": "mean",
            "gamma": 0.996,
            "train": {
                "optimizer": "adam",
                "learning_rate": 4e-4,
                "average": 0.99,
                "validate_every": 300,
                "buckets": {"target": 1},
            },
        }
    }
}
# The sizes of every `:tiny` variant.
TINY = {
    "data": {"train": "demo:train", "validation": "demo:validation", "max_tokens": 192},
    "vocabulary": {"size": 600},
    "model": {"embedding": 32, "units": 16, "dropout": 0.1},
    "compute": {"dtype": "float32"},
    "train": {
        "batch_size": 16,
        "learning_rate": 0.01,
        "log_every": 10,
        "buckets": {"source": 1, "target": 1},
    },
    "decoding": {"min_length": 0, "max_length": 40},
}


def defaults(system: str, *changes: Mapping[str, Any]) -> ConfigDict:
    """The shared defaults, with each of `changes` merged in."""
    decoding = {
        setting.name: placeholder(setting.metadata["kind"]) if setting.default is None else setting.default
        for setting in dataclasses.fields(Decoding)
    }
    config = ConfigDict(
        {
            "system": system,
            "seed": 0,
            "init_from": placeholder(str),
            "data": {
                "train": placeholder(str),
                "validation": placeholder(str),
                "document_field": placeholder(str),
                "summary_field": placeholder(str),
                "limit": placeholder(int),
                "vectors": placeholder(str),
                "max_tokens": 768,
            },
            "vocabulary": {"kind": "words", "size": 20_000, "file": placeholder(str)},
            "model": {"embedding": 128, "units": 128, "dropout": 0.2, "freeze_embedding": False},
            "compute": {"dtype": "auto", "recurrence": "auto"},
            "train": {
                "steps": placeholder(int),
                "batch_size": 32,
                "accumulation": 1,
                "buckets": {"source": 3, "target": 2},
                "optimizer": "adam",
                "learning_rate": 2e-3,
                "schedule": "cosine",
                "warmup": 0.04,
                "weight_decay": 0.05,
                "clip_norm": 1.0,
                "average": 0.0,
                "max_nonfinite": 5,
                "best_by": "rouge1",
                "patience": 5,
                "validation_size": 1000,
                "validate_every": 1000,
                "checkpoint_every": 500,
                "log_every": 50,
            },
            "stages": {},
            "decoding": decoding,
        }
    )
    for change in changes:
        config.update(ConfigDict(change))
    return config


def select(variant: str, variants: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]:
    """A variant's changes; none for the empty name."""
    if variant and variant not in variants:
        raise unknown("variant", variant, variants)
    return variants.get(variant, {})


def built_in() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("[!_]*.py"))


def load_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The config `NAME[:VARIANT]` or `FILE.py[:VARIANT]`, with fields such as "train.steps" overridden."""
    file, variant = (name, "") if name.endswith(".py") or ":" not in name else name.rsplit(":", 1)
    if not file.endswith(".py") and file not in built_in():
        raise unknown("config", file, built_in())
    path = Path(file) if file.endswith(".py") else _BUILT_IN / f"{file}.py"
    if not path.is_file():
        raise HsaError(f"no such config file: {path}")
    try:
        config = completed(runpy.run_path(str(path))["get_config"](variant))
        config.lock()
    except HsaError:
        raise
    except Exception as error:
        raise HsaError(f"{path}: get_config(variant) failed: {type(error).__name__}: {error}") from error
    # A stage's own override comes last, and so prevails over one for all stages.
    for field, value in sorted((overrides or {}).items(), key=lambda item: item[0].startswith("stages.")):
        _override(config, field, value)
        for name, stage in config.stages.items():
            if (
                field.startswith("train.")
                and field not in _KEPT_BY_STAGES
                and field in dict(flatten(stage.to_dict()))
            ):
                _override(config, f"stages.{name}.{field}", value)
    return config


def completed(config: ConfigDict) -> ConfigDict:
    """Adds the fields that an older workdir or a user's file may lack, with values that do nothing."""
    with config.unlocked():
        config.train.average = config.train.get("average", 0.0)
        config.train.accumulation = config.train.get("accumulation", 1)
        if "file" not in config.vocabulary:
            config.vocabulary.file = placeholder(str)
        if config.system == "hssas":
            for section, fields in PRETRAINED.items():
                config[section].update(
                    {name: value for name, value in fields.items() if name not in config[section]}
                )
        if "pointer" in config.model:
            config.model.output_size = config.model.get("output_size", 0)
            config.model.scheduled_sampling = config.model.get("scheduled_sampling", 0.0)
    return config


def segments(config: ConfigDict) -> bool:
    """Whether the model learns sections, and not summaries."""
    return "max_paragraphs" in config.data


def pipelined(config: ConfigDict) -> bool:
    """Whether each stage trains a part of its own, on data of its own."""
    return any("data" in stage for stage in config.stages.values())


def stage_data(config: ConfigDict, stage: str) -> ConfigDict:
    """The `data` section as a pipeline's stage has it. Training data of its own replaces all of the run's."""
    data, own = copy.deepcopy(config.data), config.stages[stage].data
    if own.train:
        data.update(dict.fromkeys(("validation", "limit", "document_field", "summary_field")))
    limit = min(filter(None, (data.limit, own.limit)), default=None)
    data.update({name: value for name, value in own.items() if value is not None} | {"limit": limit})
    return data


def decides(config: ConfigDict) -> bool:
    """Whether the model learns to accept or reject."""
    return ("decision" in config.stages and not pipelined(config)) or "decision_weight" in config.model


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested dicts, by dotted name."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def stage_steps(config: ConfigDict, stage: str) -> int:
    """0 for a stage that is off. `train.steps` sets the length of the others."""
    steps = config.stages[stage].steps
    return steps and (config.train.steps or steps)


def stage_settings(config: ConfigDict, stage: str) -> ConfigDict:
    """The `train` section, with the stage's own changes to it."""
    settings = copy.deepcopy(config.train)
    settings.update(config.stages[stage].get("train", {}))
    return settings


def general_name(field: str) -> str:
    """A field's name whatever its stage: "train.warmup" or "stages.*.steps"."""
    return re.sub(r"^stages\.\w+\.", "stages.*.", field).replace("stages.*.train.", "train.")


def _stage_fields(config: ConfigDict) -> list[str]:
    return [name for name, _ in flatten(config.train.to_dict(), "train.") if name not in _FOR_ALL_STAGES]


def _override(config: ConfigDict, field: str, value: Any) -> None:
    fields = {name: name for name, _ in flatten(config.to_dict())}
    for stage in config.stages:  # a stage can set these without its config naming them
        fields |= {f"stages.{stage}.{name}": name for name in _stage_fields(config)}
    if field not in fields:
        raise unknown("config field", field, fields)
    parent, _, name = fields[field].rpartition(".")
    kind = (config[parent] if parent else config).get_type(name)
    section = config
    with config.unlocked():
        for part in field.split(".")[:-1]:
            if part not in section:
                section[part] = ConfigDict()
            section = section[part]
        if name not in section:
            section[name] = placeholder(kind)
    try:
        if isinstance(value, str) and kind is bool:
            value = {"true": True, "1": True, "false": False, "0": False}[value.lower()]
        elif isinstance(value, str | Path):
            value = kind(value)
        section[name] = value
    except (KeyError, TypeError, ValueError):
        raise HsaError(f"{field} must be of type {kind.__name__}, not {value!r}") from None


_FOR_ALL_STAGES = ("train.steps",)
# What suits one stage would wreck another.
_KEPT_BY_STAGES = ("train.optimizer", "train.learning_rate")
CHOICES = {
    "vocabulary.kind": ("words", "folded", "subwords"),
    "model.head": ("structured", "dense"),
    "model.head_input": ("pooled", "sentence_lstm"),
    "model.cell": ("lstm", "gru"),
    "model.output": ("tied", "narrow", "free"),
    "compute.dtype": ("auto", "float32", "bfloat16"),
    "compute.recurrence": ("auto", "fused", "hoisted", "kernel"),
    "train.optimizer": ("adam", "adadelta", "adagrad", "rmsprop"),
    "stages.*.baseline": ("greedy", "mean"),
    "train.schedule": ("cosine", "constant"),
    "model.encoder": ("mean", "cnn"),
    "model.pooling": ("mean", "opening", "cls"),
}
_Range = tuple[str, Callable[[float], bool]]
_POSITIVE: _Range = ("above 0", lambda value: 0 < value < math.inf)
_RANGES: dict[str, _Range] = {
    **dict.fromkeys(
        ("model.dropout", "model.content_dropout", "train.warmup", "train.average"),
        ("at least 0 and below 1", lambda value: 0 <= value < 1),
    ),
    **dict.fromkeys(
        (
            *("model.scheduled_sampling", "stages.*.gamma"),
            *("model.merge", "model.support", "model.salient", "model.cut", "model.copied"),
        ),
        ("from 0 to 1", lambda value: 0 <= value <= 1),
    ),
    **dict.fromkeys(
        (
            "model.continuation",
            "model.projection",
            "model.clusters",
            "model.likeness",
            "model.extraction_weight",
            "model.decision_weight",
            "train.weight_decay",
            "train.patience",
            "stages.*.steps",
            "stages.*.weight",
        ),
        ("at least 0", lambda value: 0 <= value < math.inf),
    ),
    **dict.fromkeys(("data.lowest_rating", "data.highest_rating"), ("finite", math.isfinite)),
    "model.folds": ("at least 2", lambda value: value >= 2),
    "model.output_size": ("0, or at least 10", lambda value: value == 0 or value >= 10),
    "seed": ("from 0 to 2147483647", lambda value: 0 <= value < 2**31),
    "vocabulary.size": ("at least 10", lambda value: value >= 10),
}


def check(config: ConfigDict) -> None:
    """Refuses values that cannot work, before any time is spent. A number is positive unless listed above."""
    Decoding(**config.decoding)
    scores = SEGMENTATION_NAMES if segments(config) else ROUGE_NAMES + DECISION_NAMES * decides(config)
    choices = CHOICES | {"train.best_by": PART_NAMES if pipelined(config) else scores}
    for field, value in flatten(config.to_dict()):
        name = general_name(field)
        if name in choices and value not in choices[name]:
            raise unknown(field, value, choices[name])
        wanted, holds = _RANGES.get(name, _POSITIVE)
        if type(value) in (int, float) and not field.startswith("decoding.") and not holds(value):
            raise HsaError(f"{field} must be {wanted}, not {value}")
    if not any(stage.steps for stage in config.stages.values()) and not (
        pipelined(config) and config.init_from
    ):
        raise HsaError("every stage has 0 steps")
    for name, stage in config.stages.items():
        for field, _ in flatten(stage.to_dict().get("train", {}), "train."):
            if field not in _stage_fields(config):
                raise unknown(f"field of stage {name}", field, _stage_fields(config))
        if stage.get("baseline") == "mean" and stage.samples < 2:
            raise HsaError(f"stages.{name}.baseline=mean needs at least 2 samples; with 1, choose greedy")
    if config.model.get("output_size") and config.vocabulary.kind == "subwords":
        raise HsaError("model.output_size needs vocabulary.kind=words, which is in order of frequency")
    data = config.data
    if pipelined(config) and not config.model.pretrained:
        raise HsaError("model.pretrained must name an encoder")
    if not (data.train or pipelined(config)):
        raise HsaError("no training data: give --config.data.train=PATHS")
    if config.init_from and config.vocabulary.file:
        raise HsaError("give init_from or vocabulary.file, not both: each sets the vocabulary")
    if config.init_from and data.vectors:
        raise HsaError("give init_from or data.vectors, not both: each sets the embedding")
    for field in ("pretrained", "generator"):
        if config.model.get(field) and (data.vectors or config.vocabulary.file):
            raise HsaError(
                f"model.{field} brings its own vocabulary and vectors: drop data.vectors and vocabulary.file"
            )
    if config.model.get("generator") == "":
        raise HsaError("model.generator must name a T5 or a BART")
    if "heads" in config.model and (config.model.width % config.model.heads or data.vectors):
        raise HsaError("model.heads must divide model.width, and a Transformer takes no data.vectors")
    if config.model.get("finetune") and not config.model.pretrained:
        raise HsaError("model.finetune needs an encoder: give --config.model.pretrained=NAME")
    if "row_length" in data and (data.max_tokens % data.row_length or data.max_words > data.row_length):
        raise HsaError(
            f"data.row_length ({data.row_length}) must divide data.max_tokens ({data.max_tokens}) "
            f"and be at least data.max_words ({data.max_words})"
        )
