"""The plain encoder and decoder of the ADL 2020 course (ckjeter/ADL2020-HW1 on GitHub).

hsa --config adl_seq2seq:cpu --workdir DIR --config.data.train=PATHS --config.data.vectors=glove.6B.50d.txt

`:cpu` takes about ten minutes on two cores, for one-sentence summaries. docs/results.md has its scores.
"""

from typing import Any

from ml_collections import ConfigDict

from hsa_jax.config import ADL, ADL_PAPER, ADL_WRITER, ADL_WRITER_CPU, TINY, defaults, select

VARIANTS: dict[str, dict[str, Any]] = {
    "cpu": ADL_WRITER_CPU,
    # Ten epochs of the course's 71,604 articles. Give GloVe 6B 300-d as data.vectors.
    "paper": {
        "model": {"output": "free"},
        "stages": {"likelihood": {"steps": 11_190}},
        "decoding": {"min_length": 0, "block_trigrams": False},
    },
    "tiny": {"stages": {"likelihood": {"steps": 60}}},
}


def get_config(variant: str = "") -> ConfigDict:
    shared = {"paper": ADL_PAPER, "tiny": TINY}.get(variant, {})
    return defaults("adl_seq2seq", ADL, ADL_WRITER, shared, select(variant, VARIANTS))
