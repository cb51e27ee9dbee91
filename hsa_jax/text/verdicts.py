"""The sentences of a meta-review that say whether the paper is accepted. The rules are for English."""

import re

from hsa_jax.text.sentences import sentence_spans, sentence_texts

_FOR = (
    r"accept(?:ed|ance|ing|able)?\b|(?:for|recommend|merits?|warrants?) publication|be published"
    r"|as an? (?:poster|oral|spotlight)"
)
_AGAINST = (
    r"reject(?:ed|ion|ing)?\b(?! (?:sampl|rate|option))|re-?submi(?:t|ssion)|not (?:\w+ )?ready"
    r"|(?:below|meet|reach) the (?:\w+ )?bar"
)
_VERDICT = re.compile(rf"(?<!widely )(?<!commonly )\b(?:(?P<against>{_AGAINST})|{_FOR})", re.IGNORECASE)
_DENIAL = re.compile(
    r"\b(?:not|cannot|no|none|unable|below|before|against|short|insufficient)\b|n't", re.IGNORECASE
)
_CLAUSE = re.compile(r"[,;:]|\b(?:but|and|so)\b")


def _sentences(text: str) -> list[str]:
    return sentence_texts(text, sentence_spans(text))


def without_verdicts(text: str) -> str:
    return "\n".join(sentence for sentence in _sentences(text) if not _VERDICT.search(sentence))


def stated_verdict(text: str) -> bool | None:
    """Whether the last verdict in the text is to accept; None if there is none."""
    for sentence in reversed(_sentences(text)):
        for verdict in reversed(list(_VERDICT.finditer(sentence))):
            clause = _CLAUSE.split(sentence[: verdict.start()])[-1]
            return not (verdict["against"] or _DENIAL.search(clause))
    return None
