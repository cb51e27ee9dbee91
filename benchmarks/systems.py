"""How fast trained models summarize: python -m benchmarks.systems MODEL=RECORDS ...

For each it prints a row of a Markdown table: one record and all of them, by the command line and in Python.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import hsa_jax
from benchmarks.commands import HSA, timed
from benchmarks.measuring import isolated
from hsa_jax.data.readers import Corpus
from hsa_jax.data.writers import to_fields
from hsa_jax.records import Example


def _in_python(name: str, examples: list[Example]) -> float:
    """The median for one record, after a first pass has compiled what they need."""
    model, seconds = hsa_jax.load(name), []
    for example in examples * 2:
        start = time.perf_counter()
        model(example)
        seconds.append(time.perf_counter() - start)
    return sorted(seconds[len(examples) :])[len(examples) // 2]


def row(name: str, records: str) -> str:
    examples = list(Corpus(records, needs=("document",)))
    with tempfile.TemporaryDirectory() as scratch:
        (one := Path(scratch, "one.jsonl")).write_text(json.dumps(to_fields(examples[0])))
        predict = (*HSA, "predict", "--model", name, "--input")
        single = min(timed(name, *predict, one)["seconds"] for _ in range(2))
    whole, words = timed(name, *predict, records), sum(len(e.document.split()) for e in examples)
    cells = (
        f"{len(examples):,} of {words // len(examples):,} words",
        f"{single:.1f}",
        f"{isolated(_in_python, name, examples[:3]):.2g}",
        f"{whole['seconds']:.1f}",
        f"{whole['peak_mb'] / 1024:.1f}",
    )
    return f"| {' | '.join([Path(name).name, *cells])} |"


if __name__ == "__main__":
    for pair in sys.argv[1:]:
        print(row(*pair.split("=", 1)), flush=True)
