"""What each verb does. Results go to standard output, and everything else to standard error."""

import logging
import sys
import tempfile
from argparse import Namespace
from contextlib import nullcontext

from hsa_jax import buckets, cluster, runtime
from hsa_jax.cli import scoring
from hsa_jax.cli.fitting import fit
from hsa_jax.cli.imports import import_module
from hsa_jax.cli.predicting import chosen_model, lines, output, predict, spare
from hsa_jax.cli.segmenting import segment
from hsa_jax.cli.summarizing import summarize
from hsa_jax.data.readers import Corpus
from hsa_jax.evaluation.evaluator import evaluate
from hsa_jax.loading import export, load, locate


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
    scoring.evaluate_model(args)


def run_score(args: Namespace) -> None:
    scoring.score(args)


def run_compare(args: Namespace) -> None:
    scoring.compare(args)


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
        examples = [example.about(model.decoding.aspect) for example in examples]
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


def _hush_failed_saves() -> None:
    """Orbax raises a failed save for us to report; but first it prints a traceback for every array."""
    logging.getLogger("absl").disabled = logging.getLogger("asyncio").disabled = True
    usual = sys.unraisablehook
    sys.unraisablehook = lambda call: None if str(call.exc_value) == "Event loop is closed" else usual(call)
