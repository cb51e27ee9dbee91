"""Weights as the bytes of a safetensors file."""

import safetensors.numpy

from hsa_jax.protocols import Params, as_params


def to_bytes(params: Params, dtype: str = "float32") -> bytes:
    import jax
    from flax.traverse_util import flatten_dict

    flat = flatten_dict(jax.device_get(params))
    return safetensors.numpy.save(
        {"/".join(map(str, k)): a.astype(dtype, order="C") for k, a in flat.items()}
    )


def from_bytes(data: bytes) -> Params:
    return as_params({name: a.astype("float32") for name, a in safetensors.numpy.load(data).items()}, "/")
