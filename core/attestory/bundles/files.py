"""Read and write a bundle as a directory of plain files."""

import codecs
from pathlib import Path

import msgspec

from attestory.bundles.model import BUNDLE_FORMAT, Bundle, Inclusion, Manifest
from attestory.errors import Invalidated, Unverified
from attestory.ledger.hash_chain import DECODE_ERRORS
from attestory.storage.export import CHECKPOINT_FILE, KEY_FILE
from attestory.storage.output_files import check_output_directory, stage_directory
lazy from attestory.bundles.report import render_report
lazy from attestory.bundles.table import render_table
lazy from attestory.state.fold import decode_entry

MANIFEST_FILE, LINES_FILE, PROOFS_FILE = "bundle.json", "evidence.jsonl", "proofs.jsonl"
REPORT_FILE, TABLE_FILE = "report.html", "entries.csv"
BUNDLE_FILES = (
    MANIFEST_FILE,
    LINES_FILE,
    PROOFS_FILE,
    CHECKPOINT_FILE,
    KEY_FILE,
    REPORT_FILE,
    TABLE_FILE,
)


class _FormatHeader(msgspec.Struct):
    format: int


def is_bundle(directory: Path) -> bool:
    return (directory / MANIFEST_FILE).is_file() or (directory / LINES_FILE).is_file()


def render_derived_files(bundle: Bundle) -> dict[str, bytes]:
    """Render the report and the table by file name. Verification renders them again."""
    entries = {entry.seq: entry for entry in map(decode_entry, bundle.lines)}
    return {
        REPORT_FILE: render_report(bundle, entries).encode(),
        TABLE_FILE: render_table(bundle.manifest, entries).encode("utf-8-sig"),
    }


def check_bundle_directory(directory: Path) -> None:
    check_output_directory(directory, BUNDLE_FILES)


def write_bundle(directory: Path, bundle: Bundle) -> None:
    files = render_derived_files(bundle) | {
        CHECKPOINT_FILE: bundle.note.encode(),
        KEY_FILE: f"{bundle.log_key}\n".encode(),
        PROOFS_FILE: msgspec.json.Encoder().encode_lines(bundle.proofs),
        LINES_FILE: b"".join(line + b"\n" for line in bundle.lines),
        MANIFEST_FILE: msgspec.json.encode(bundle.manifest) + b"\n",
    }
    with stage_directory(directory, BUNDLE_FILES) as staging:
        for name, content in files.items():
            (staging / name).write_bytes(content)


def normalize_content(content: bytes) -> bytes:
    """Undo the changes that mail and version control make: line endings and byte order marks."""
    return content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").strip()


def read_bundle_file(directory: Path, name: str) -> bytes:
    if not (directory / name).is_file():
        raise Invalidated(f"{name} is missing")
    return normalize_content((directory / name).read_bytes())


def read_unverified_bundle(directory: Path) -> Bundle:
    try:
        text = read_bundle_file(directory, name := MANIFEST_FILE)
        if (format_version := msgspec.json.decode(text, type=_FormatHeader).format) > BUNDLE_FORMAT:
            raise Unverified(f"the bundle has the newer format {format_version}; upgrade Attestory")
        return Bundle(
            msgspec.json.decode(text, type=Manifest),
            read_bundle_file(directory, name := CHECKPOINT_FILE).decode() + "\n",
            read_bundle_file(directory, name := KEY_FILE).decode(),
            [line for line in read_bundle_file(directory, LINES_FILE).split(b"\n") if line],
            msgspec.json.Decoder(Inclusion).decode_lines(
                read_bundle_file(directory, name := PROOFS_FILE)
            ),
        )
    except DECODE_ERRORS as error:
        raise Invalidated(f"{name} cannot be read: {error}") from None
