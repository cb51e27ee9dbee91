"""What each verb does. Results go to standard output, and everything else to standard error."""

import dataclasses
import json
import logging
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

from tqdm import tqdm

from hsa_jax.data.readers import Corpus
from hsa_jax.errors import HsaError
from hsa_jax.evaluation import comparison
from hsa_jax.evaluation.evaluator import evaluate, readability_scores, require_references
from hsa_jax.evaluation.matching import match, read_predictions
from hsa_jax.evaluation.summarizer import Summarizer
from hsa_jax.files import replacing, user_path
from hsa_jax.loading import load
from hsa_jax.records import Decoding, Example, Prediction

log = logging.getLogger(__name__)


def run_train(args: Namespace) -> None:
    from hsa_jax.cli.imports import import_module
    from hsa_jax.config import load_config
    from hsa_jax.runs import train

    for name in args.imports:
        import_module(name)
    train(load_config(args.config, args.overrides), args.workdir)


def run_predict(args: Namespace) -> None:
    corpus = Corpus(args.input, args.document_field, args.summary_field, needs=("document",))
    with _output(args, corpus) as file:
        for prediction in _predict(_model(args), corpus):
            print(json.dumps(prediction.to_record()), file=file or sys.stdout)


def run_eval(args: Namespace) -> None:
    corpus = Corpus(args.input, args.document_field, args.summary_field)
    examples = list(corpus)
    require_references(examples)
    with _output(args, corpus) as file:
        model = _model(args)
        predictions = list(_predict(model, examples))
        if file:
            file.writelines(json.dumps(prediction.to_record()) + "\n" for prediction in predictions)
    scores = evaluate(predictions, examples, baselines=True) | readability_scores(
        model, predictions, examples
    )
    if model.system.stages:
        scores["settings"]["decoding"] = dataclasses.asdict(model.decoding)
    if not corpus.files:
        scores["settings"]["data"] = "synthetic"
    print(json.dumps(scores))


def run_score(args: Namespace) -> None:
    examples = _references(args)
    predictions = read_predictions(args.predictions, args.prediction_field)
    print(json.dumps(evaluate(match(predictions, examples), examples)))


def run_compare(args: Namespace) -> None:
    systems = comparison.group_runs(args.files)
    examples = _references(args)
    rows = comparison.compare(systems, examples, args.prediction_field)
    print(json.dumps(rows) if args.json else comparison.table(rows, args.metric))


def run_demo(args: Namespace) -> None:
    from hsa_jax.runs import train

    with nullcontext(args.workdir) if args.workdir else tempfile.TemporaryDirectory() as workdir:
        train("hsa:demo", workdir)
        examples = list(Corpus("demo:test"))
        predictions = load(workdir)(examples)
    scores = evaluate(predictions, examples, baselines=True)
    print(f"\nROUGE-1 / 2 / Lsum on {len(examples)} synthetic test articles")
    for name, row in (("hsa", scores), ("lead-3", scores["baselines"]["lead"])):
        print(f"  {name:7}{row['rouge1']:.1f} / {row['rouge2']:.1f} / {row['rougeLsum']:.1f}")
    print(f"\nA synthetic article:\n{examples[0].document}\n\nThe model's summary:\n{predictions[0]}")


def _references(args: Namespace) -> list[Example]:
    return list(Corpus(args.references, summary_field=args.reference_field, needs=("summary",)))


def _model(args: Namespace) -> Summarizer:
    given = {setting.name: getattr(args, setting.name) for setting in dataclasses.fields(Decoding)}
    settings = {name: value for name, value in given.items() if value is not None}
    model = load(args.model, args.stage, args.step)
    return dataclasses.replace(model, decoding=model.decoding.override(**settings))


def _predict(model: Summarizer, examples: Iterable[Example]) -> Iterator[Prediction]:
    counts = Counter[str]()
    total = len(examples) if isinstance(examples, list) else None
    for prediction in tqdm(model.predict(examples), "predicting", total, leave=False, disable=None):
        counts.update(all=1, truncated=bool(prediction.truncated), errors=bool(prediction.error))
        yield prediction
    if counts["truncated"]:
        log.info("%d of %d documents are longer than the model reads.", counts["truncated"], counts["all"])
    if counts["errors"]:
        log.warning(
            "%d of %d records have no text; their rows carry an error.", counts["errors"], counts["all"]
        )


def _output(args: Namespace, corpus: Corpus) -> AbstractContextManager[IO[Any] | None]:
    if not args.output:
        return nullcontext()
    path = user_path(args.output)
    if path.exists():
        from hsa_jax.training.workdir import Workdir

        if any(path.samefile(file) for file in corpus.files):
            raise HsaError(f"--output {path} is also an input")
        if Workdir(user_path(args.model)).owns(path):
            raise HsaError(f"--output {path} is part of the model")
    return replacing(path)
