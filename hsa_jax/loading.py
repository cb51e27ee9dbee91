"""From a model's name or folder to something to call."""

import os

from hsa_jax import runtime, systems
from hsa_jax.errors import HsaError
from hsa_jax.evaluation.summarizer import Summarizer
from hsa_jax.files import user_path


def load(model: str | os.PathLike[str], stage: str | None = None, step: int | None = None) -> Summarizer:
    """Loads a workdir, by default its last stage's best checkpoint; or "lead" or "oracle"."""
    path = user_path(model)
    # A folder that only happens to be called "lead" is not a model.
    if model in systems.UNTRAINED and not (path / "run.json").exists():
        if stage is not None or step is not None:
            raise HsaError(f"{model} is not trained, so it has no stages or steps")
        return Summarizer(systems.untrained(str(model)))
    if not path.is_dir():
        raise HsaError(
            f"no such folder: {model}; a model is a workdir, or one of {', '.join(systems.UNTRAINED)}"
        )

    runtime.configure()  # before the imports below bring JAX in
    from hsa_jax.training.weights import trained_params
    from hsa_jax.training.workdir import Workdir

    workdir = Workdir(path)
    run = workdir.read()
    system = systems.build(run.config, run.vocabulary)
    return Summarizer(system, trained_params(workdir, run.config, system, stage, step), run.decoding)
