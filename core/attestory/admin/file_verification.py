"""Verify a proof file, and choose the evidence for verifying a directory."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from attestory.bundles.files import MANIFEST_FILE, REPORT_FILE
from attestory.errors import Invalidated
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.proof import Proof
from attestory.ledger.trust import Evidence, Fault
from attestory.parsing.input_files import prefix_errors, read_signed_note
from attestory.paths import EXPORT_ENTRIES_FILE, LEDGER_FILE
from attestory.verification.verifier import read_evidence


class ProofReport(msgspec.Struct, frozen=True, omit_defaults=True):
    state: Literal["verified", "invalidated"]
    entries: int
    faults: tuple[Fault, ...]
    seq: int | None = None
    line: str | None = None


def resolve_verification_path(path: str) -> str:
    """Return the directory of `path` if it is the main file of an export, workspace or bundle."""
    is_main_file = Path(path).name in (EXPORT_ENTRIES_FILE, LEDGER_FILE, MANIFEST_FILE, REPORT_FILE)
    return str(Path(path).parent) if is_main_file else path


def _is_within(file: str, directory: Path) -> bool:
    return (
        file != "-" and Path(file).is_file() and directory.resolve() in Path(file).resolve().parents
    )


def read_trusted_checkpoint(file: str, directory: Path) -> Evidence:
    """Read the trusted checkpoint `file`. One inside `directory` does not count as an anchor."""
    evidence = read_evidence(file)
    if not _is_within(file, directory):
        return evidence
    source = "its own checkpoint, which proves nothing unless you confirmed it independently"
    return replace(evidence, source=source, same_machine=True)


def select_bundle_evidence(
    directory: Path,
    checkpoints: Sequence[str],
    keys_by_file: Mapping[str, str],
    warn: Callable[[str], None],
) -> tuple[list[Evidence], list[str]]:
    """Return the checkpoints and log keys whose files are outside the bundle in `directory`."""

    def is_outside(file: str) -> bool:
        if is_internal := _is_within(file, directory):
            warn(f"{file} is part of the bundle, so it proves nothing and is ignored.")
        return not is_internal

    evidence = [read_evidence(file) for file in checkpoints if is_outside(file)]
    return evidence, [key for file, key in keys_by_file.items() if is_outside(file)]


def verify_proof_file(file: str, log_key: str) -> tuple[ProofReport, str]:
    """Check the inclusion proof in `file` against `log_key`. Return the report and its summary."""
    key, text = LogKey.parse(log_key), read_signed_note(file)
    with prefix_errors(file):
        proof = Proof.parse(text)
        size = Checkpoint.parse_unchecked(proof.note).size
    try:
        proof.verify_inclusion(key)
    except Invalidated as error:
        fault = Fault("integrity", proof.index, proof.index, str(error))
        return ProofReport("invalidated", size, (fault,)), f"{file}: {error}"
    report = ProofReport("verified", size, (), proof.index, proof.line.decode(errors="replace"))
    return report, f"entry #{proof.index} is among the {size:,} that {key.name} signed"
