"""python -m benchmarks: ours, PyTorch and the ratio, from one run."""

import argparse
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import commands, encoding, sides
from benchmarks.measuring import Timing, isolated
from benchmarks.workloads import WORKLOADS, Job, Workload, write_synthetic_news

_failures: list[str] = []
_COLUMNS = (  # heading, key, scale, format
    ("ours ms", "seconds", 1000, ".1f"),
    ("baseline ms", "baseline_seconds", 1000, ".1f"),
    ("speedup", "speedup", 1, ".2f"),
    ("articles/s", "articles_per_second", 1, ".0f"),
    ("% of matrix rate", "matrix_share", 100, ".0f"),
    ("peak MB", "peak_mb", 1, ".0f"),
    ("baseline MB", "baseline_peak_mb", 1, ".0f"),
    ("compile s", "compile_seconds", 1, ".0f"),
    ("baseline s", "baseline_compile_seconds", 1, ".0f"),
)


@contextmanager
def _reported(what: str) -> Iterator[None]:
    """One failure must not cost the other rows. It does set the exit code."""
    try:
        yield
    except Exception as error:
        print(f"  {what} FAILED: {error!r}", file=sys.stderr)
        _failures.append(what)


def _with_kernel(job: Job, scan: Timing) -> Timing:
    job.config.compute.recurrence = "kernel"
    timing = isolated(sides.ours, "measure", job)
    if not timing.setting.startswith("kernel"):
        raise RuntimeError("it cannot run here, and the scan stood in")
    if job.kind in ("step", "predict"):  # the loss and the gradient's norm, or the probabilities
        np.testing.assert_allclose(timing.first_result, scan.first_result, rtol=0.03)
    return timing


def compare(workload: Workload, data: str, sizes: str, machine: dict[str, Any]) -> Iterator[dict[str, Any]]:
    print(workload.name, file=sys.stderr)
    batches = 1 if workload.full or workload.kind in ("beam", "rl") else 4
    job = isolated(sides.ours, "make_job", workload.kind, workload.config(sizes), data, batches)
    timings = {workload.name: isolated(sides.ours, "measure", job)}
    baseline = isolated(sides.pytorch, job)
    if "H100" in machine["name"] or "H200" in machine["name"]:
        with _reported("the kernel"):
            timings[f"{workload.name} (kernel)"] = _with_kernel(job, timings[workload.name])

    for name, timing in timings.items():
        row = {"name": name, "speedup": baseline.seconds / timing.seconds, "machine": machine["name"]}
        row["articles_per_second"] = np.mean([b["source"].any(1).sum() for b in job.batches]) / timing.seconds
        row["matrix_share"] = job.flops / timing.seconds / machine["flops"]
        for prefix, side in (("", timing), ("baseline_", baseline)):
            values = {
                "setting": side.setting,
                "seconds": side.seconds,
                "compile_seconds": side.compile_seconds,
            }
            values["peak_mb"] = side.peak_bytes and side.peak_bytes / 2**20
            row |= {prefix + key: value for key, value in values.items()}
        yield row


def rows(args: argparse.Namespace, scratch: Path) -> Iterator[dict[str, Any]]:
    machine = isolated(sides.ours, "machine")
    sizes = "tiny" if args.tiny else "cpu" if machine["platform"] == "cpu" else "gpu"
    print(
        f"{machine['name']}: {machine['flops'] / 1e9:,.0f} GFLOP/s. Ragged data: {args.data or 'synthetic'}."
    )
    full, ragged = scratch / "full.jsonl", args.data or str(scratch / "ragged.jsonl")
    write_synthetic_news(full, 24 if args.tiny else 768, full=True)
    if not args.data:
        write_synthetic_news(Path(ragged), 24 if args.tiny else 6400, full=False)

    for workload in WORKLOADS:
        if re.search(args.only or "", workload.name):
            with _reported(workload.name):
                yield from compare(workload, str(full) if workload.full else ragged, sizes, machine)
    if args.only and re.search(args.only, "train"):
        with _reported("hsa train"):
            yield commands.training_row(ragged, scratch, sizes)
    if args.only and re.search(args.only, "encode"):
        with _reported("encoding"):
            yield from encoding.rows(ragged)
    if args.only and re.search(args.only, "commands"):
        os.environ["HSA_CACHE"] = f"{scratch}/empty"
        yield from commands.host_rows(ragged, scratch)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--data", metavar="PATHS", help="articles for the ragged rows; default: synthetic ones"
    )
    parser.add_argument(
        "--only", metavar="REGEX", help="rows to run; 'train', 'commands' and 'encode' add others"
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the rows here too")
    parser.add_argument("--tiny", action="store_true", help="tiny sizes, to check that everything runs")
    args, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HSA_CACHE"] = f"{scratch}/cache"
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        for row in rows(args, Path(scratch)):
            results.append(row)
            if args.json:  # after each row, so that a run that is cut short keeps what it has
                args.json.write_text(json.dumps(results, indent=2) + "\n")

    print("| work |", " | ".join(column[0] for column in _COLUMNS), "|\n|" + "---|" * (len(_COLUMNS) + 1))
    for row in results:
        cells = [
            "" if row.get(key) is None else f"{row[key] * scale:{form}}" for _, key, scale, form in _COLUMNS
        ]
        print(f"| {row['name']} |", " | ".join(cells), "|")
    if _failures:
        sys.exit(f"Failed: {', '.join(_failures)}")


if __name__ == "__main__":
    main()
