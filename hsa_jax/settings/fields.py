"""What a config says: the kind of its system, and each stage's view of its fields."""

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict


def segments(config: ConfigDict) -> bool:
    """Whether the model learns sections, and not summaries."""
    return "max_paragraphs" in config.data


def pipelined(config: ConfigDict) -> bool:
    """Whether each stage trains a part of its own, on data of its own."""
    return any("data" in stage for stage in config.stages.values())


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


def general_name(field: str) -> str:
    """A field's name whatever its stage: "train.warmup" or "stages.*.steps"."""
    return re.sub(r"^stages\.\w+\.", "stages.*.", field).replace("stages.*.train.", "train.")


def stage_steps(config: ConfigDict, stage: str) -> int:
    """0 for a stage that is off. `train.steps` sets the length of the others."""
    steps = config.stages[stage].steps
    return steps and (config.train.steps or steps)


def stage_settings(config: ConfigDict, stage: str) -> ConfigDict:
    """The `train` section, with the stage's own changes to it."""
    settings = copy.deepcopy(config.train)
    settings.update(config.stages[stage].get("train", {}))
    return settings


def stage_data(config: ConfigDict, stage: str) -> ConfigDict:
    """The `data` section as a pipeline's stage has it. Training data of its own replaces all of the run's."""
    data, own = copy.deepcopy(config.data), config.stages[stage].data
    if own.train:
        data.update(dict.fromkeys(("validation", "limit", "document_field", "summary_field")))
    limit = min(filter(None, (data.limit, own.limit)), default=None)
    data.update({name: value for name, value in own.items() if value is not None} | {"limit": limit})
    return data


def stage_fields(config: ConfigDict) -> list[str]:
    """Those of `train` that a stage can set for itself."""
    return [name for name, _ in flatten(config.train.to_dict(), "train.") if name != "train.steps"]
