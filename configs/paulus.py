"""A pointer-generator with intra-attention, trained by likelihood: Paulus, Xiong and Socher (2017).

hsa --config paulus:cpu --workdir DIR --config.data.train=PATHS --config.data.validation=PATHS

`:cpu` is sized for about twenty minutes on two cores. It has no measured score yet.
"""

from typing import Any

from ml_collections import ConfigDict

from hsa_jax.config import DECODER, SELF_CRITICAL, TINY, defaults, select

BASE = {
    "data": {"max_tokens": 400},
    "model": {"units": 256, "dropout": 0.25},
    "train": {"batch_size": 64, "validate_every": 600, "buckets": {"source": 2}},
    "stages": {"likelihood": {"steps": 3600}},
}

VARIANTS: dict[str, dict[str, Any]] = {
    "cpu": {
        "model": {"units": 128, "dropout": 0.15},
        "train": {"batch_size": 32, "validate_every": 1200, "validation_size": 500},
        "stages": {"likelihood": {"steps": 4800}},
    },
    "tiny": {
        "model": {"output": "tied"},
        "stages": {"likelihood": {"steps": 100}, "self_critical": {"steps": 20}},
    },
}


def get_config(variant: str = "") -> ConfigDict:
    return defaults(
        "paulus", DECODER, SELF_CRITICAL, BASE, TINY if variant == "tiny" else {}, select(variant, VARIANTS)
    )
