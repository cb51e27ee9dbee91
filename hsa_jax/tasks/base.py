"""What the tasks on documents share: the network, the features, and batched inference."""

import functools
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from flax import nnx
from ml_collections import ConfigDict

from hsa_jax import sharding
from hsa_jax.data.batching import collate
from hsa_jax.data.features import DocumentFeaturizer
from hsa_jax.layers.compute import Compute
from hsa_jax.protocols import Arrays, Params
from hsa_jax.text.vocabulary import Vocabulary

NetworkType = Callable[[ConfigDict, int, Compute, nnx.Rngs], nnx.Module]
_ROWS_A_CORE, _ROWS_AN_ACCELERATOR = 16, 256


class DocumentTask:
    def __init__(self, network_type: NetworkType, config: ConfigDict, vocabulary: Vocabulary) -> None:
        self.network_type, self.config, self.vocabulary = network_type, config, vocabulary
        self.compute = Compute.choose(**config.compute)
        self.featurizer = DocumentFeaturizer.from_config(vocabulary, config.data)

    def network(self, rngs: nnx.Rngs) -> nnx.Module:
        return self.network_type(self.config, len(self.vocabulary), self.compute, rngs)

    @property
    def weights(self) -> Mapping[str, float]:
        raise NotImplementedError

    def check(self) -> None:
        pass

    @functools.cached_property
    def _graph(self) -> nnx.GraphDef:
        return nnx.graphdef(nnx.eval_shape(lambda: self.network(nnx.Rngs(0))))

    def bind(self, params: Params) -> Any:
        """The network with these weights. Inside `jit` this costs nothing at run time."""
        return nnx.merge(self._graph, params)

    def infer(self, function: Callable[[Any], Any], examples: Sequence[Arrays]) -> list[Any]:
        """Each example's row of `function(batch)`. Examples of like length share a batch, in few shapes."""
        devices = sharding.mesh().size
        most = _ROWS_A_CORE if jax.default_backend() == "cpu" else _ROWS_AN_ACCELERATOR
        rows = devices * min(most, _power_of_four(max(1, -(-len(examples) // devices))))
        order = sorted(range(len(examples)), key=lambda index: -len(examples[index]["source"]))
        results: list[Any] = [None] * len(examples)
        running: deque[tuple[list[int], Any]] = deque()

        def collect() -> None:
            indices, outputs = running.popleft()
            outputs = jax.device_get(outputs)
            for row, index in enumerate(indices):
                results[index] = jax.tree.map(lambda array, row=row: array[row], outputs)

        for start in range(0, len(order), rows):
            indices = order[start : start + rows]
            batch = collate([examples[index] for index in indices], rows, self._widths(examples[indices[0]]))
            running.append((indices, function(sharding.shard(batch))))
            if len(running) > 2:  # the devices work on these while the host lays out the next
                collect()
        while running:
            collect()
        return results

    def _widths(self, longest: Arrays) -> dict[str, int]:
        """Source lengths are rounded up to thirds of the limit, in whole rows."""
        limits = self.featurizer
        unit = limits.row_length or 1
        third = -(-limits.max_tokens // (3 * unit)) * unit
        tokens = min(limits.max_tokens, -(-len(longest["source"]) // third) * third)
        widths = {
            "source": tokens,
            "sentence": tokens,
            "labels": limits.max_sentences,
            "target": limits.max_summary,
        }
        return {name: widths.get(name, len(array)) for name, array in longest.items()}


def _power_of_four(least: int) -> int:
    return 4 ** (((least - 1).bit_length() + 1) // 2)
