"""Data parallelism: weights on every device, examples divided between them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from joblib import cpu_count

from hsa_jax.layers.compute import DATA_AXIS

Tree = TypeVar("Tree")


@functools.cache
def mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), (DATA_AXIS,))


def replicated() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec())


def replicate(tree: Tree) -> Tree:
    return jax.device_put(tree, replicated())


def shard(batch: Tree) -> Any:
    """A host batch as global arrays. Rows of padding fill it up to a multiple of the device count."""

    def pad(array: np.ndarray) -> np.ndarray:
        missing = -len(array) % mesh().size
        return np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1)) if missing else array

    return jax.device_put(jax.tree.map(pad, batch), NamedSharding(mesh(), PartitionSpec(DATA_AXIS)))


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, traced under the mesh so that `per_device` can see it."""

    @functools.wraps(function)
    def under_mesh(*args: Any) -> Any:
        with jax.sharding.use_abstract_mesh(mesh().abstract_mesh):
            return function(*args)

    if jax.default_backend() == "cpu":
        options["compiler_options"] = _cpu_options()
    return jax.jit(under_mesh, **options)


def _cpu_options() -> dict[str, object]:
    options: dict[str, object] = {"xla_cpu_prefer_vector_width": 512}
    if mesh().size >= cpu_count():  # every core is a device, so threads within a device only get in the way
        options["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"
        options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner"
    return options
