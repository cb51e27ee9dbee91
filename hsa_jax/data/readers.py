"""From a user's paths to examples."""

import contextlib
import glob
import hashlib
import itertools
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hsa_jax.data import demo
from hsa_jax.errors import HsaError
from hsa_jax.files import digest, read_lines, user_path
from hsa_jax.records import Example

FIELDS = {"document": ("document", "article", "text"), "summary": ("summary", "highlights", "abstract")}
_SUFFIXES = tuple(kind + packing for kind in (".jsonl", ".ndjson") for packing in ("", ".gz", ".xz"))


def expand(paths: str) -> list[Path]:
    """The files that a file, folder, glob or comma list names: in the order given, sorted within each."""
    files = []
    for part in [paths] if Path(paths[:255]).exists() else paths.split(","):
        if not (part := part.strip()):
            continue
        path = user_path(part)
        if path.is_dir():
            found = [f for f in path.iterdir() if f.name.lower().endswith(_SUFFIXES) and f.name[0] != "."]
            if not found:
                raise HsaError(f"the folder {part} has no JSON Lines file (.jsonl, .jsonl.gz, .jsonl.xz)")
        else:
            found = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
            if not found:
                raise HsaError(f"no such file: {part}")
        files += sorted(found)
    if not files:
        raise HsaError("the list of input files is empty")
    return files


@dataclass(frozen=True)
class Record:
    """A JSON object, and the place to name in errors about it."""

    fields: Mapping[str, Any]
    where: str

    def find(self, names: Sequence[str]) -> str | None:
        """The field that has the first of `names`, whatever its case."""
        folded = {str(name).strip().lower(): name for name in self.fields}
        found = (name if name in self.fields else folded.get(name.lower()) for name in names)
        return next((name for name in found if name is not None), None)

    def text(self, names: Sequence[str], separator: str = "\n") -> str:
        """The text under the first of `names`. A list of strings is joined; a missing field is empty."""
        name = self.find(names)
        value = None if name is None else self.fields[name]
        if isinstance(value, list) and all(isinstance(part, str) for part in value):
            value = separator.join(value)
        if value is None or value != value:  # pandas writes a missing cell as NaN
            return ""
        if not isinstance(value, str):
            raise HsaError(f"{self.where}: {name!r} must be text, not {type(value).__name__}")
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise HsaError(f"{self.where}: {name!r} has half a surrogate pair at {error.start}") from None
        return value

    def id(self, position: int) -> str | int:
        name = self.find(["id"])
        value = None if name is None else self.fields[name]
        if isinstance(value, float) and value.is_integer():  # as spreadsheets and pandas write whole numbers
            return int(value)
        if isinstance(value, bool) or not isinstance(value, str | int | None):
            raise HsaError(f"{self.where}: 'id' must be text or a whole number, not {value!r}")
        return position if value is None else value

    def example(
        self,
        position: int,
        names: Mapping[str, Sequence[str]] = FIELDS,
        needs: Collection[str] = ("document",),
    ) -> Example:
        """A text that the caller does not need is left empty if it is faulty."""
        texts = {"document": "", "summary": ""}
        for role, separator in (("document", "\n\n"), ("summary", "\n")):
            with contextlib.nullcontext() if role in needs else contextlib.suppress(HsaError):
                texts[role] = self.text(names[role], separator)
        return Example(self.id(position), **texts)


def _json_lines(path: Path) -> Iterator[Record]:
    for number, line in read_lines(path):
        where = f"{path}:{number}"
        try:
            fields = json.loads(line.lstrip("\ufeff"))  # files joined by `cat` keep their byte-order marks
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise HsaError(f"{where}: not JSON Lines, which has one JSON object a line ({reason})") from None
        if not isinstance(fields, dict):
            raise HsaError(f"{where}: expected one JSON object a line, not a {type(fields).__name__}")
        yield Record(fields, where)


@dataclass(frozen=True)
class Corpus:
    """Examples that are read anew, as a stream, each time they are needed."""

    paths: str
    document_field: str | None = None
    summary_field: str | None = None
    needs: tuple[str, ...] = ("document", "summary")  # a file in which no record has one of these is refused
    limit: int | None = None

    @property
    def names(self) -> dict[str, Sequence[str]]:
        chosen = {"document": self.document_field, "summary": self.summary_field}
        return {role: [name] if name else FIELDS[role] for role, name in chosen.items()}

    @property
    def files(self) -> list[Path]:
        return [] if self.paths.startswith(demo.PREFIX) else expand(self.paths)

    def __iter__(self) -> Iterator[Example]:
        names = self.names
        return (record.example(position, names, self.needs) for position, record in enumerate(self.records()))

    def records(self) -> Iterator[Record]:
        if files := self.files:
            records: Iterator[Record] = itertools.chain.from_iterable(map(self._checked, files))
        else:
            records = (Record(fields, self.paths) for fields in demo.records(self.paths))
        return itertools.islice(records, self.limit)

    def fingerprint(self) -> str:
        """Changes with the content, and not with its location."""
        files = self.files
        for path in files:
            if not path.is_file():
                raise HsaError(f"{path} is not a regular file, and training reads its data more than once")
        content: object = [digest(path) for path in files] or list(demo.records(self.paths))
        return hashlib.sha256(json.dumps([content, self.names, self.limit]).encode()).hexdigest()

    def _checked(self, path: Path) -> Iterator[Record]:
        missing, record = [self.names[role] for role in self.needs], None
        for record in _json_lines(path):
            missing = [names for names in missing if record.find(names) is None]
            yield record
        if record is None:
            raise HsaError(f"{path} has no records")
        if missing:
            wanted, present = " or ".join(map(repr, missing[0])), ", ".join(map(repr, record.fields))
            raise HsaError(f"{path}: no record has the field {wanted}; the last has {present or 'none'}")
