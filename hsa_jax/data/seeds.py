"""Seed words, as AceSum publishes them: ASPECT.txt for each aspect, with a word a line."""

import re
from pathlib import Path

from hsa_jax.data import demo, demo_groups
from hsa_jax.data.paths import expand
from hsa_jax.errors import HsaError
from hsa_jax.files import read_lines, split_name
from hsa_jax.text.kit import Seeds

DEMO = f"{demo.PREFIX}seeds"
_WEIGHT = re.compile(r"^[-+]?[\d.]+(?:e[-+]?\d+)?\s+")  # it may come before the word, and is not used


def read_seeds(paths: str) -> Seeds:
    if paths == DEMO:
        return {aspect: list(words) for aspect, words in demo_groups.SEEDS.items()}
    seeds: dict[str, list[str]] = {}
    for path in expand(paths):
        if (aspect := split_name(path.name)[0].lower()) in seeds:
            raise HsaError(f"{paths} has two files of seed words for the aspect {aspect!r}")
        seeds[aspect] = _words(path)
    return dict(sorted(seeds.items()))


def _words(path: Path) -> list[str]:
    words = []
    for number, line in read_lines(path):
        word = " ".join(_WEIGHT.sub("", line.replace("\ufeff", "").strip().lower()).split())
        if not re.fullmatch(r"[^\W\d][\w'’-]*(?: [^\W\d][\w'’-]*){0,2}", word):
            raise HsaError(f"{path}:{number}: expected a seed word, after any weight: {line.strip()[:60]!r}")
        words.append(word)
    if not words:
        raise HsaError(f"{path} has no seed words")
    return list(dict.fromkeys(words))
