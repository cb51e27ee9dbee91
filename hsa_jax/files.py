"""Reading text files, and writing files whole or not at all."""

import contextlib
import gzip
import hashlib
import lzma
import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import platformdirs

from hsa_jax.errors import HsaError

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".xz": lzma.open}


def user_path(path: str | os.PathLike[str]) -> Path:
    """Shells leave the ~ in --flag=~/file alone. `Path.expanduser` would raise on a name like ~draft."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The numbered, non-blank lines of a UTF-8 file: plain, .gz or .xz."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if not line.isspace())
    except UnicodeDecodeError as error:
        raise HsaError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise HsaError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


@contextlib.contextmanager
def replacing(path: Path, mode: str = "wt") -> Iterator[IO[Any]]:
    """Opens a file that takes the place of `path` only if the block ends without an error."""
    opener, encoding = _OPENERS.get(path.suffix.lower(), open), None if "b" in mode else "utf-8"
    if path.exists() and not path.is_file():  # such as /dev/null or a pipe, which must not be replaced
        with opener(path, mode, encoding=encoding) as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    permissions = path.stat().st_mode if path.exists() else 0o666
    try:
        draft.touch(permissions & 0o777, exist_ok=False)
        with opener(draft, mode, encoding=encoding) as file:
            yield file
        with draft.open("ab") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder(name: str) -> Path:
    """A folder for what can be rebuilt. It holds training text as ids, so only its owner may read it."""
    folder = user_path(os.environ.get("HSA_CACHE") or platformdirs.user_cache_dir("hsa_jax")) / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
