import json
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest

import hsa_jax
from hsa_jax import HsaError
from hsa_jax.settings.checks import check
from hsa_jax.settings.fields import stage_settings, stage_steps
from hsa_jax.training.checkpoints import read_progress
from hsa_jax.training.workdir import Workdir

RL = "stages.self_critical"


def train(workdir, fields):
    hsa_jax.train(hsa_jax.load_config("hssas:tiny", fields), workdir)
    folder = Workdir(workdir)
    return {stage: read_progress(folder.checkpoints(stage)).step for stage in folder.begun}


def test_a_stage_has_its_own_training_settings():
    config = hsa_jax.load_config("hsa:tiny", {f"{RL}.train.batch_size": "6", f"{RL}.train.buckets.source": 5})
    own, shared = stage_settings(config, "self_critical"), stage_settings(config, "likelihood")
    assert (own.batch_size, own.buckets.source, own.clip_norm) == (6, 5, shared.clip_norm)
    assert shared.to_dict() == hsa_jax.load_config("hsa:tiny").train.to_dict()


def test_train_steps_sets_every_stage_that_is_on():
    config = hsa_jax.load_config("hsa:tiny", {"train.steps": 7, f"{RL}.steps": 0})
    assert [stage_steps(config, stage) for stage in ("likelihood", "self_critical")] == [7, 0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({f"{RL}.gamma": 1.5}, "gamma must be from 0 to 1"),
        ({f"{RL}.samples": 1}, "at least 2 samples"),
        ({f"{RL}.baseline": "greed"}, "did you mean 'greedy'"),
        ({f"{RL}.train.warmup": 2.0}, "warmup must be"),
        ({f"{RL}.train.batch_size": "many"}, "must be of type int"),
        ({f"{RL}.train.steps": 2}, "unknown config field"),
        ({f"{RL}.steps": 0, "stages.likelihood.steps": 0}, "every stage has 0 steps"),
        ({"model.output_size": 100}, "needs vocabulary.kind=words"),
    ],
)
def test_faulty_settings(fields, message):
    with pytest.raises(HsaError, match=message):
        check(hsa_jax.load_config("hsa:tiny", fields))


def test_a_stage_may_change_until_it_has_begun(tmp_path):
    assert train(tmp_path, {"train.steps": 2, f"{RL}.steps": 0}) == {"extraction": 2}
    changed = {f"{RL}.reward": "rouge2"}
    assert train(tmp_path, {"train.steps": 3, **changed}) == {"extraction": 3, "self_critical": 3}
    assert train(tmp_path, {"train.steps": 4, **changed}) == {"extraction": 3, "self_critical": 4}
    with pytest.raises(HsaError, match="reward was 'rouge2'"):
        train(tmp_path, {})
    with pytest.raises(HsaError, match="now has 0 steps"):
        train(tmp_path, {f"{RL}.steps": 0, **changed})


def test_random_weights_are_not_refined(tmp_path):
    with pytest.raises(HsaError, match="refines a trained model"):
        train(tmp_path, {"stages.extraction.steps": 0})


def test_a_stage_that_does_harm_leaves_its_first_weights_the_best(tmp_path):
    train(tmp_path, {f"{RL}.reward": "-rouge1", f"{RL}.gamma": 1.0, f"{RL}.train.learning_rate": 0.1})
    before, best, last = (
        hsa_jax.load(tmp_path, *choice).params for choice in (["extraction"], [], [None, 20])
    )
    jax.tree.map(np.testing.assert_array_equal, best, before)
    assert not np.array_equal(last["embedding"]["table"], before["embedding"]["table"])


def test_a_stage_that_saved_no_update_can_be_changed_and_starts_afresh(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", types.SimpleNamespace(broken=lambda sample: np.nan))
    with pytest.raises(HsaError, match="non-finite"):
        train(tmp_path, {f"{RL}.reward": "mine.broken"})
    assert train(tmp_path, {f"{RL}.steps": 0}) == {"extraction": 60}
    assert train(tmp_path, {}) == {"extraction": 60, "self_critical": 20}

    def logged(folder):
        rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        return [(row["step"], row.get("loss")) for row in rows]

    assert logged(tmp_path) == logged(trained("hssas"))


def test_a_step_is_found_in_whichever_stage_has_it(trained):
    by_step, by_stage = hsa_jax.load(trained("hssas"), step=60), hsa_jax.load(trained("hssas"), "extraction")
    jax.tree.map(np.testing.assert_array_equal, by_step.params, by_stage.params)


def test_an_override_reaches_every_stage_but_for_the_optimizer():
    fields = {
        f"{RL}.train.average": 0.5,
        "train.average": 0.1,
        "train.validate_every": 7,
        "train.learning_rate": 9.0,
    }
    settings = stage_settings(hsa_jax.load_config("hsa", fields), "self_critical")
    assert (settings.average, settings.validate_every, settings.learning_rate) == (0.5, 7, 4e-4)


def test_config_files_with_missing_and_mistyped_fields(tmp_path):
    def load(fields):
        text = f"from ml_collections import ConfigDict\nget_config = lambda _: ConfigDict({fields!r})"
        (tmp_path / "mine.py").write_text(text)
        return hsa_jax.load_config(str(tmp_path / "mine.py"))

    fields = json.loads((Path(__file__).parent / "fixtures/format-1/workdir/run.json").read_text())["config"]
    assert load(fields).model.scheduled_sampling == load(fields).train.average == 0
    fields["stages"]["likelihood"]["train"] = {"learning_rte": 0.1}
    with pytest.raises(HsaError, match=r"did you mean 'train.learning_rate'"):
        check(load(fields))
