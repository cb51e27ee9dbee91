"""What each verb does. Results go to standard output, and everything else to standard error."""

import dataclasses
import json
import logging
import sys
import tempfile
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hsa_jax import buckets, cluster, runtime
from hsa_jax.cli.fitting import fit
from hsa_jax.cli.imports import import_module
from hsa_jax.cli.predicting import chosen_model, lines, output, predict, spare
from hsa_jax.cli.segmenting import segment
from hsa_jax.cli.summarizing import summarize
from hsa_jax.data.readers import Corpus
from hsa_jax.errors import HsaError
from hsa_jax.evaluation import adl, comparison, decisions, extras
from hsa_jax.evaluation.evaluator import evaluate, has_only_decisions, readability_scores, require_references
from hsa_jax.evaluation.matching import match, read_predictions
from hsa_jax.evaluation.sections import require_sections
from hsa_jax.loading import export, load, locate
from hsa_jax.records import Example


def run(args: Namespace) -> None:
    address = [getattr(args, name, None) for name in ("coordinator", "processes", "process_id")]
    if getattr(args, "distributed", False) or any(part is not None for part in address):
        cluster.join(*address)  # first, since a user's module may start JAX
    for name in args.imports:
        import_module(name)
    globals()[f"run_{args.verb}"](args)


def run_train(args: Namespace) -> None:
    from hsa_jax.config import load_config
    from hsa_jax.runs import train
    from hsa_jax.training.signals import second_ctrl_c_exits

    runtime.configure()  # before the thread below starts, and gets a slow allocator that XLA would share
    _hush_failed_saves()
    with second_ctrl_c_exits():
        train(load_config(args.config, args.overrides), args.workdir)


def run_summarize(args: Namespace) -> None:
    summarize(args)


def run_segment(args: Namespace) -> None:
    segment(args)


def run_fit(args: Namespace) -> None:
    fit(args)


def run_predict(args: Namespace) -> None:
    corpus = Corpus(args.input, args.document_field, args.summary_field, needs=("document",))
    with output(args, corpus) as file:
        model = chosen_model(args)
        for line in lines(predict(model, cluster.stream_from_leader(corpus, 1024)), args.format, model):
            if cluster.leads():
                (file or sys.stdout).write(line)


def run_eval(args: Namespace) -> None:
    model = chosen_model(args)
    segments = model.system.segments
    if segments and "adl" in (args.scoring, args.format):
        raise HsaError("ADL's format and scoring are for summaries, and this model finds sections")
    metrics: dict[str, extras.Metric] = {}
    cluster.from_leader(lambda: metrics.update(_metrics(args, segments)))
    needs = ("document",) if segments or model.system.decide else ("document", "summary")
    corpus = Corpus(args.input, args.document_field, args.summary_field, needs)
    examples = list(cluster.stream_from_leader(corpus, 1024))
    decisions_alone = not args.metrics and model.system.decide and has_only_decisions(examples)
    if not decisions_alone:
        cluster.from_leader(lambda: (require_sections if segments else require_references)(examples))
    with output(args, corpus) as file:
        predictions = list(predict(model, examples))
        if file:
            file.writelines(lines(predictions, args.format, model))

    def scores() -> dict[str, Any]:
        if args.scoring == "adl":
            return adl.course_scores(predictions, examples)
        scores = evaluate(predictions, examples, baselines=True)
        extras.add_scores(scores, metrics, predictions, examples)
        if segments:
            scores["settings"]["decoding"] = {"boundary_bias": model.decoding.boundary_bias}
        elif decisions_alone:
            scores |= decisions.apart(model, examples)
        else:
            scores |= decisions.apart(model, examples) | readability_scores(model, predictions, examples)
            if model.system.stages:
                scores["settings"]["decoding"] = dataclasses.asdict(model.decoding)
        if corpus.synthetic:
            scores["settings"]["data"] = "synthetic"
        return scores

    cluster.from_leader(lambda: print(json.dumps(scores())))


def run_score(args: Namespace) -> None:
    predictions = read_predictions(args.predictions, args.prediction_field)
    segments = args.scoring != "adl" and any(getattr(row, "sections", None) for row in predictions)
    decides = not args.metrics and any(getattr(row, "decision", None) for row in predictions)
    needs = ("document",) if segments else () if decides else ("summary",)
    examples = _references(args, Corpus(args.predictions).files, needs)
    metrics = _metrics(args, segments)
    if args.scoring == "adl":  # the course joins sentences with nothing between them
        print(json.dumps(adl.course_scores(match(predictions, examples, separator=""), examples)))
    else:
        matched = match(predictions, examples)
        scores = evaluate(matched, examples)
        extras.add_scores(scores, metrics, matched, examples)
        print(json.dumps(scores))


def run_compare(args: Namespace) -> None:
    systems = comparison.group_runs(args.files)
    examples = _references(args, [file for _, files in systems for file in files])
    rows = comparison.compare(systems, examples, args.prediction_field)
    print(json.dumps(rows) if args.json else comparison.table(rows, args.metric))


def run_export(args: Namespace) -> None:
    export(args.model, args.output, args.stage, args.step, args.half)


def run_report(args: Namespace) -> None:
    from hsa_jax.report.page import Report

    corpus = Corpus(args.input, args.document_field, args.summary_field, needs=("document",))
    examples = list(corpus)
    with output(args, corpus) as file:
        model, folder = chosen_model(args), locate(args.model)
        # Only the model's name: a page gets passed on, and a path says who and where.
        name, logged = (folder.path.resolve().name, folder.logged()) if folder else (args.model, [])
        report = Report(model, examples, list(predict(model, examples)), args.examples)
        if args.figures:
            with buckets.uploading(args.figures) as figures:
                saved = report.save_figures(figures)
            print(f"Saved {len(saved)} figure(s) in {args.figures}.", file=sys.stderr)
        html = report.page(name, logged)
        if file:
            file.write(html)
        else:
            sys.stdout.buffer.write(html.encode())  # the page says UTF-8, whatever the locale


def run_convert(args: Namespace) -> None:
    from hsa_jax.data.writers import write_corpus

    corpus = Corpus(args.input, args.document_field, args.summary_field, needs=("document",))
    with (
        spare(args.output, corpus) as path,
        spare(args.vocab, corpus) if args.vocab else nullcontext() as vocab,
    ):
        count = write_corpus(corpus, path, vocab)
    print(f"Wrote {count:,} records.", file=sys.stderr)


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


def _metrics(args: Namespace, segments: bool) -> dict[str, extras.Metric]:
    if args.metrics and (segments or args.scoring == "adl"):
        raise HsaError(
            "--metrics adds to the usual scores of summaries, and not to ADL's or those of sections"
        )
    return extras.find(args.metrics)


def _references(
    args: Namespace, predictions: list[Path], needs: tuple[str, ...] = ("summary",)
) -> list[Example]:
    corpus = Corpus(args.references, summary_field=args.reference_field, needs=needs)
    # A folder or a glob can take in the predictions, which would then be scored against themselves.
    if args.prediction_field == args.reference_field:
        found = {file.resolve() for file in corpus.files if Path(args.references) != file}
        for path in found & {file.resolve() for file in predictions}:
            raise HsaError(f"{path} is among both the predictions and the references; move it")
    return list(corpus)


def _hush_failed_saves() -> None:
    """Orbax raises a failed save for us to report; but first it prints a traceback for every array."""
    logging.getLogger("absl").disabled = logging.getLogger("asyncio").disabled = True
    usual = sys.unraisablehook
    sys.unraisablehook = lambda call: None if str(call.exc_value) == "Event loop is closed" else usual(call)
