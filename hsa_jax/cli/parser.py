"""The verbs and their options."""

import argparse
import dataclasses
from collections.abc import Sequence
from typing import Any, NoReturn

from hsa_jax.errors import HsaError
from hsa_jax.records import ROUGE_NAMES, Decoding

_PATHS = "JSON Lines (plain, .gz or .xz): a file, folder, glob or comma list"
_OVERRIDE = "--config."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HsaError(f"{message} (see {self.prog} --help)")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """With no verb, flags mean `train`. `overrides` holds the --config.FIELD flags."""
    argv = list(argv) or ["--help"]
    if argv[0].startswith("-") and argv[0] not in ("-h", "--help"):
        argv.insert(0, "train")
    rest, overrides = [], {}
    words = iter(argv)
    for word in words:
        if argv[0] == "train" and word.startswith(_OVERRIDE):
            field, equals, value = word.removeprefix(_OVERRIDE).partition("=")
            overrides[field] = value if equals else next(words, "--")
            if not equals and overrides[field].startswith("--"):
                raise HsaError(f"{word} needs a value, as in {word}=VALUE")
        else:
            rest.append(word)
    return _parser().parse_args(rest, argparse.Namespace(overrides=overrides))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="hsa", description="Train, run and score summarizers. With no verb, flags mean train."
    )
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, about: str, **options: Any) -> argparse.ArgumentParser:
        return verbs.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.", **options)

    train = verb(
        "train",
        "train a model, or resume training it",
        epilog="Any field of the config is set as --config.FIELD=VALUE, such as --config.data.train=PATHS, "
        "--config.data.validation=PATHS, --config.train.steps=N or --config.init_from=WORKDIR.",
    )
    train.add_argument(
        "--config", required=True, metavar="NAME[:VARIANT]", help="such as hsa:cpu, or FILE.py:cpu"
    )
    train.add_argument("--workdir", required=True, metavar="DIR", help="where the run is kept")
    train.add_argument(
        "--import",
        action="append",
        default=[],
        dest="imports",
        metavar="MODULE",
        help="a module or FILE.py with your rewards",
    )

    _add_model_options(
        verb("predict", "write one JSON line for each input record"), "default: standard output"
    )
    _add_model_options(
        verb("eval", "predict, and print scores beside the baselines'"), "keep the predictions"
    )

    score = verb("score", "score any system's predictions, matched by id")
    score.add_argument("--predictions", required=True, metavar="FILE", help="JSON Lines")
    _add_reference_options(score)

    compare = verb(
        "compare",
        "tabulate several systems' predictions, with a paired test against the first",
        epilog="Paths that differ only in seedN are runs of one system, as are those of NAME=PATHS.",
    )
    compare.add_argument("files", nargs="+", metavar="FILE", help="JSON Lines, or NAME=PATHS")
    _add_reference_options(compare)
    compare.add_argument("--metric", choices=ROUGE_NAMES, default="rouge1", help="whose test the table shows")
    compare.add_argument("--json", action="store_true", help="print JSON, with every metric's test")

    demo = verb("demo", "train hsa on a synthetic corpus, restore it, and show a score and a summary")
    demo.add_argument("--workdir", metavar="DIR", help="keep the model here")
    return parser


def _add_reference_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--references", required=True, metavar="PATHS", help=_PATHS)
    parser.add_argument("--prediction-field", metavar="NAME", help="default: summary")
    parser.add_argument("--reference-field", metavar="NAME", help="default: summary, highlights or abstract")


def _add_model_options(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument("--model", required=True, metavar="M", help="a workdir, lead or oracle")
    parser.add_argument("--input", required=True, metavar="PATHS", help=_PATHS)
    parser.add_argument("--output", metavar="FILE", help=output)
    parser.add_argument("--stage", metavar="NAME", help="default: the last")
    parser.add_argument("--step", type=int, metavar="N", help="default: the best")
    parser.add_argument("--document-field", metavar="NAME", help="default: document, article or text")
    parser.add_argument("--summary-field", metavar="NAME", help="default: summary, highlights or abstract")
    group = parser.add_argument_group("decoding (by default, the model's own settings)")
    for setting in dataclasses.fields(Decoding):
        flag, kind, about = (
            f"--{setting.name.replace('_', '-')}",
            setting.metadata["kind"],
            setting.metadata["about"],
        )
        if kind is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=about)
        else:
            group.add_argument(flag, type=kind, metavar="N" if kind is int else "X", help=about)
