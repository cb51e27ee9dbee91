"""Whole networks, on packed and padded batches, against the plain equations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from flax import nnx

from hsa_jax import Example, load_config, systems
from hsa_jax.data.batching import collate
from hsa_jax.text.vocabulary import WordVocabulary

VOCABULARY = WordVocabulary.build(dict.fromkeys(["a", "b", "c", "."], 1), 20)
EXAMPLE = Example(0, "a zz b . c . yy a zz .", "a zz b\nyy qq")  # zz and yy can be copied; qq cannot
SIZES = {"model.embedding": 3, "model.units": 2}
ROWS = {"data.row_length": 8, "data.max_words": 8, "data.max_tokens": 24, "model.attention": 3}


def setup(name, **model):
    overrides = SIZES | ({} if name == "paulus" else ROWS) | {f"model.{k}": v for k, v in model.items()}
    config = load_config(f"{name}:tiny", overrides)
    (task,) = systems.build(config, VOCABULARY).stages.values()
    rng = np.random.default_rng(0)
    shapes = nnx.to_pure_dict(nnx.state(nnx.eval_shape(lambda: task.network(nnx.Rngs(0)))))
    params = jax.tree.map(lambda x: jnp.asarray(0.6 * rng.normal(size=x.shape), jnp.float32), shapes)
    arrays = task.featurizer(EXAMPLE).arrays
    batch = collate([arrays], 2, {field: 24 if field in ("source", "sentence") else 9 for field in arrays})
    sentences = [arrays["source"][arrays["sentence"] == j].tolist() for j in (1, 2, 3)]
    return config.model, task, params, batch, sentences, arrays.get("target", np.zeros(0)).tolist()


@pytest.mark.parametrize("switches", [{}, {"head_input": "pooled"}, {"head": "dense"}], ids=str)
def test_hssas(switches):
    model, task, params, batch, sentences, _ = setup("hssas", **switches)
    reference.assert_matches(
        lambda p: task.bind(p).score_sentences(batch).logits[0, :3],
        lambda p: reference.hssas(p, model, sentences)[0],
        params,
    )


def test_head_exposes_its_four_terms():
    _, task, params, batch, _, _ = setup("hssas")
    logits, _, terms = jax.jit(lambda p: task.bind(p).score_sentences(batch))(params)
    total = terms["content"] + terms["salience"] - terms["novelty"] + terms["position"]
    np.testing.assert_allclose(total + params["head"]["bias"], logits, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "switches"),
    [
        ("paulus", {}),
        ("paulus", {"intra_temporal": False, "output": "free"}),
        ("paulus", {"intra_decoder": False, "output": "narrow"}),
        ("paulus", {"pointer": False}),
        ("hsa", {"continuation": 2}),
        ("hsa", {"guided": False, "continuation": 0}),
    ],
    ids=str,
)
def test_generators(name, switches):
    model, task, params, batch, sentences, target = setup(name, **switches)

    def forced(params):
        network = task.bind(params)
        memory, _ = network.encode(batch)
        return network.decoder.force(network.embedding, memory, batch["target"]).log_probs[0, : len(target)]

    reference.assert_matches(forced, lambda p: getattr(reference, name)(p, model, sentences, target), params)

    decoder = task.decoder(params, len(target))
    memory, state = jax.jit(decoder.start)(batch)
    step, stepwise = jax.jit(decoder.step), []
    for token, following in zip([reference.START, *target[:-1]], target, strict=True):
        log_probs, state = step(memory, state, jnp.full((2, 1), token))
        assert np.exp(log_probs[0, 0]).sum() == pytest.approx(1, abs=1e-5)
        known = model.pointer or following < len(VOCABULARY)
        stepwise.append(log_probs[0, 0, following if known else reference.UNKNOWN])
    np.testing.assert_allclose(stepwise, jax.jit(forced)(params), atol=1e-4)
