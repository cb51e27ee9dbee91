import gzip
import json
import lzma

import pytest

from hsa_jax import Example, HsaError
from hsa_jax.data.readers import Corpus

LINES = '{"id": "a", "document": "Café \u2028open.", "summary": "Open"}\n'
LINES += '{"article": "B.", "highlights": ["x", "y"]}\n'
EXPECTED = [Example("a", "Café \u2028open.", "Open"), Example(1, "B.", "x\ny")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES.encode()),
        ("a.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("a.jsonl.xz", lzma.compress(LINES.encode())),
        ("windows.jsonl", LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("upper.jsonl", LINES.replace("document", "Text").replace('"id"', '"ID"').strip().encode()),
        ("odd [1], name.jsonl", LINES.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert list(Corpus(str(tmp_path / name))) == EXPECTED


def test_folders_globs_and_lists(tmp_path, jsonl):
    b, a = (jsonl([{"text": name, "abstract": "s"}], f"{name}.jsonl") for name in "ba")
    (tmp_path / "README.md").write_text("not data")
    for paths, order in ((tmp_path, "ab"), (tmp_path / "*.jsonl", "ab"), (f"{b}, {a}", "ba")):
        assert [(e.id, e.document) for e in Corpus(str(paths))] == list(enumerate(order))


def test_other_field_names_and_missing_values(jsonl):
    path = jsonl([{"id": 7.0, "body": "B", "tldr": "t"}, {"body": None}, {"tldr": float("nan")}])
    assert list(Corpus(path, "body", "tldr")) == [Example(7, "B", "t"), Example(1, ""), Example(2, "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES.encode() + b'{"document": "cut', r"a.jsonl:3: not JSON Lines"),
        (json.dumps([{"document": "x"}]).encode(), "a.jsonl:1: expected one JSON object"),
        (b'{"document": 5, "summary": "x"}', "a.jsonl:1: 'document' must be text"),
        (b'{"document": "\\ud83d", "summary": "x"}', "surrogate"),
        (b'{"id": [1], "document": "x", "summary": "x"}', "'id' must be"),
        (b'{"body": "x", "summary": "x"}', "no record has the field 'document'.*'body'"),
        (LINES.encode("utf-16"), "not UTF-8"),
        (b"\n", "no records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_files_name_the_cause(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(HsaError, match=message):
        list(Corpus(str(tmp_path / "a.jsonl")))


def test_a_cut_archive_is_refused(tmp_path):
    (tmp_path / "a.jsonl.xz").write_bytes(lzma.compress(LINES.encode())[:-20])
    with pytest.raises(HsaError, match="cannot read"):
        list(Corpus(str(tmp_path / "a.jsonl.xz")))


def test_demo_splits_are_fixed_and_distinct():
    train, test = list(Corpus("demo:train")), list(Corpus("demo:test"))
    assert test == list(Corpus("demo:test"))
    assert not {e.document for e in train} & {e.document for e in test}
