"""Find and read documents, and split them into passages."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from attestory.errors import BadInput
from attestory.masking.text import find_secrets, replace_spans
from attestory.parsing.input_files import Source, decode_text, read_bytes

MAX_DOCUMENT_BYTES = 2 * 2**20
MAX_PASSAGE_LENGTH = 4000
DOCUMENT_SUFFIXES = (".md", ".markdown", ".txt")
_BOUNDARY_PATTERNS = [re.compile(b) for b in (r"\n[^\S\n]*\n", r"\n", r"[.!?]\s|[。！？]", r"\s")]


class Document(NamedTuple):
    name: str
    sha256: str
    """The digest of the file's bytes."""
    text: str
    """The text with LF line endings and no byte order mark. Spans index its characters."""


class Passage(NamedTuple):
    start: int
    text: str


def get_document_name(source: Source) -> str:
    """Return the path of `source`, relative to the working directory if it is inside it."""
    path = Path(source).absolute()
    name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return os.fsencode(name).decode(errors="replace")


def read_document(source: Source) -> Document:
    content = read_bytes(source, MAX_DOCUMENT_BYTES)
    if b"\0" in content or content.startswith(b"%PDF"):
        raise BadInput(f"{source}: it is not UTF-8 text; save it as UTF-8 text or Markdown")
    text = decode_text(content, source)
    return Document(get_document_name(source), hashlib.sha256(content).hexdigest(), text)


def mask_document(document: Document) -> Document:
    """Replace each secret with a mask of its length, so that spans still index the file."""
    text = replace_spans(document.text, find_secrets(document.text), lambda s: "•" * len(s))
    return document._replace(text=text)


def iter_document_paths(directory: Path) -> Iterator[Path]:
    """Yield the document files under `directory`.

    Skip hidden files and symlinks that leave `directory`: the user did not choose to send them.
    """
    root = directory.resolve()
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = sorted(
            f for f in subdirectories if not f.startswith(".") and f != "node_modules"
        )
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in DOCUMENT_SUFFIXES and path.resolve().is_relative_to(root):
                yield path


def split_passages(text: str, max_length: int = MAX_PASSAGE_LENGTH) -> Iterator[Passage]:
    """Split `text` into passages of at most `max_length` characters.

    Each ends at a paragraph boundary if possible, and the next repeats its last paragraph.
    """
    start = 0
    while start < len(text):
        end = len(text)
        if end - start > max_length:
            end = (
                _find_last_boundary(text, start + max_length // 2, start + max_length)
                or start + max_length
            )
        if text[start:end].strip():
            yield Passage(start, text[start:end])
        if end == len(text):
            return
        content_end = start + len(text[start:end].rstrip())
        start = _find_last_boundary(text, end - max_length // 3, content_end - 1) or end


def _find_last_boundary(text: str, low: int, high: int) -> int | None:
    for pattern in _BOUNDARY_PATTERNS:
        if end_indexes := [match.end() for match in pattern.finditer(text, low, max(high, low))]:
            return end_indexes[-1]
    return None
