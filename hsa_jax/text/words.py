"""Words as sentence selection compares them."""

import regex

# `regex`, unlike `re`, counts combining marks as parts of words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}]"  # scripts in which each character counts as a word
_UNSPACED = regex.compile(UNSPACED)
_PUNCTUATION = regex.compile(r"[^\w\s]+")
_ASCII_PUNCTUATION = bytes(code for code in range(128) if _PUNCTUATION.match(chr(code)))


def plain_words(text: str) -> list[str]:
    """Lower-cased words with their punctuation deleted."""
    if text.isascii():  # the same result, several times faster
        return text.encode().translate(None, _ASCII_PUNCTUATION).decode().lower().split()
    return _UNSPACED.sub(r" \g<0> ", _PUNCTUATION.sub("", text)).lower().split()


def stems(text: str) -> list[str]:
    """Each word's first five letters: rough, and enough to tell whether two texts share it."""
    return [word[:5] for word in plain_words(text)]


def ngrams(words: list[str], n: int) -> set[tuple[str, ...]]:
    return set(zip(*(words[start:] for start in range(n)), strict=False))


def count_words(text: str) -> int:
    """As `wc -w` counts, but for scripts with no spaces."""
    return len((text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)).split())
