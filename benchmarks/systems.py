"""How fast trained models summarize: python -m benchmarks.systems MODEL=RECORDS ...

For each it prints a row of a Markdown table: one record and all of them, by the command line and in Python.
Where the command takes over a minute, Python gets a tenth of the records.
"""

import json
import statistics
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


def _in_python(name: str, examples: list[Example]) -> tuple[float, float]:
    """The median seconds for one record, once they have been seen; and records a second, in one call."""
    model, seconds = hsa_jax.load(name), []
    for example in examples[:3] * 2:
        start = time.perf_counter()
        model(example)
        seconds.append(time.perf_counter() - start)
    start = time.perf_counter()
    model(examples)
    return statistics.median(seconds[len(seconds) // 2 :]), len(examples) / (time.perf_counter() - start)


def row(name: str, records: str) -> str:
    examples = list(Corpus(records, needs=("document",)))
    with tempfile.TemporaryDirectory() as scratch:
        (one := Path(scratch, "one.jsonl")).write_text(json.dumps(to_fields(examples[0])))
        predict = (*HSA, "predict", "--model", name, "--input")
        single = min(timed(name, *predict, one)["seconds"] for _ in range(2))
    whole, words = timed(name, *predict, records), sum(len(e.document.split()) for e in examples)
    warm, rate = isolated(_in_python, name, examples[:: 10 if whole["seconds"] > 60 else 1])
    cells = (
        f"{len(examples):,} of {words // len(examples):,} words",
        f"{single:.1f}",
        f"{1000 * warm:,.0f}",
        *(f"{value:,.{int(value < 20)}f}" for value in (len(examples) / whole["seconds"], rate)),
        f"{whole['peak_mb'] / 1024:.1f}",
    )
    return f"| {' | '.join([Path(name).name, *cells])} |"


if __name__ == "__main__":
    for pair in sys.argv[1:]:
        print(row(*pair.split("=", 1)), flush=True)
