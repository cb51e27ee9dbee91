"""The benchmark is fair only if both sides compute the same thing."""

import dataclasses

import numpy as np
import pytest

pytest.importorskip("torch", reason="PyTorch is in the benchmark extra")

from benchmarks import ours
from benchmarks.pytorch import runner
from benchmarks.pytorch.inputs import LAYOUTS
from benchmarks.workloads import WORKLOADS, write_synthetic_news


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_both_sides_agree(workload, tmp_path):
    write_synthetic_news(tmp_path / "news.jsonl", 8, workload.full)
    config = workload.config("tiny")
    config.compute.dtype, config.train.weight_decay = "float32", 0.0
    if workload.system == "paulus" and workload.full:
        config.model.output = "tied"
    job = ours.make_job(workload.kind, config, str(tmp_path / "news.jsonl"), batches=1)
    job = dataclasses.replace(job, rate=0.01)
    assert job.flops > 0

    (call,) = ours.calls(job)
    expected = [np.asarray(call()) for _ in range(3)]  # for a step, the loss and gradient norm as it trains
    for layout in LAYOUTS:
        (call,) = runner.calls(job, runner.Setting(layout, autocast=False))
        for wanted in expected:
            found = call().numpy()
            if workload.kind == "predict":
                real = np.arange(wanted.shape[1]) < job.batches[0]["sentence"].max(1, keepdims=True)
                found, wanted = found[real[:, : found.shape[1]]], wanted[real]
            np.testing.assert_allclose(found, wanted, rtol=1e-3)
