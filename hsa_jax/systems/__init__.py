"""One module for each system; the module's name is the system's.

A trained system has `build(config, vocabulary) -> System`, and one that needs no training has `SYSTEM`.
"""

import importlib
import pkgutil
from typing import Any

from hsa_jax.errors import unknown
from hsa_jax.protocols import System

UNTRAINED = ("lead", "oracle")


def build(config: Any, vocabulary: Any) -> System:
    # Only this package's own modules: a config read from a model folder must not cause any other import.
    names = {module.name for module in pkgutil.iter_modules(__path__)} - set(UNTRAINED)
    if config.system not in names:
        raise unknown("system", config.system, names)
    return importlib.import_module(f"{__name__}.{config.system}").build(config, vocabulary)


def untrained(name: str) -> System:
    return importlib.import_module(f"{__name__}.{name}").SYSTEM
