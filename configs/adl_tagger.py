"""The token tagger of the ADL 2020 course (ckjeter/ADL2020-HW1 on GitHub): it extracts sentences.

hsa --config adl_tagger:cpu --workdir DIR --config.data.train=PATHS --config.data.vectors=glove.6B.50d.txt

`:cpu` takes a minute or two on two cores for 1,000 articles. docs/results.md has its scores.
"""

from typing import Any

from ml_collections import ConfigDict

from hsa_jax.config import ADL, ADL_PAPER, TINY, defaults, select

BASE = {
    "data": {"max_sentences": 64, "oracle_sentences": 2, "given_labels": True},
    "model": {"units": 100, "dropout": 0.5, "positive_weight": 7.0, "freeze_embedding": True},
    "train": {"average": 0.98, "buckets": {"source": 2}},
    "stages": {"tagging": {"steps": 8000}},
    "decoding": {"sentences": 2},
}

VARIANTS: dict[str, dict[str, Any]] = {
    "cpu": {
        "model": {"embedding": 50, "units": 64},
        "train": {"validate_every": 120},
        "stages": {"tagging": {"steps": 480}},
    },
    # Twenty epochs of the course's 71,604 articles. Give GloVe 6B 300-d as data.vectors.
    "paper": {
        "data": {"oracle_sentences": 1},
        "train": {"average": 0.0},
        "stages": {"tagging": {"steps": 44_760}},
        "decoding": {"sentences": 1},
    },
    "tiny": {"data": {"max_sentences": 10}, "stages": {"tagging": {"steps": 40}}},
}


def get_config(variant: str = "") -> ConfigDict:
    shared = {"paper": ADL_PAPER, "tiny": TINY}.get(variant, {})
    return defaults("adl_tagger", ADL, BASE, shared, select(variant, VARIANTS))
