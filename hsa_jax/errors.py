"""Errors whose message is meant for the user."""

import difflib
from collections.abc import Iterable


class HsaError(Exception):
    """A fault in the input, the settings or the files. The command line prints it and exits with 2."""


class TrainingInterrupted(KeyboardInterrupt):
    """A signal stopped training, after the state was saved."""


def unknown(what: str, name: object, known: Iterable[str]) -> HsaError:
    """The error for a name that is not one of `known`."""
    names = sorted(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
    return HsaError(f"unknown {what} {name!r}; {hint}")
