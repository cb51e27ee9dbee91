"""Words as sentence selection compares them."""

import re

_PUNCTUATION = re.compile(r"[^\w\s]+")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]")  # kana and Han: each character counts as a word
_ASCII_PUNCTUATION = bytes(code for code in range(128) if _PUNCTUATION.match(chr(code)))


def plain_words(text: str) -> list[str]:
    """Lower-cased words with their punctuation deleted."""
    if text.isascii():  # the same result, several times faster
        return text.encode().translate(None, _ASCII_PUNCTUATION).decode().lower().split()
    return _UNSPACED.sub(r" \g<0> ", _PUNCTUATION.sub("", text)).lower().split()


def ngrams(words: list[str], n: int) -> set[tuple[str, ...]]:
    return set(zip(*(words[start:] for start in range(n)), strict=False))
