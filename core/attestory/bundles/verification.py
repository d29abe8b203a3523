"""Verify a bundle offline.

Anyone can create a key and a Merkle tree, so the bundle's own key and checkpoint do not prove its
origin.
"""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from msgspec import Struct

from attestory.authority.statement import SignedStatement
from attestory.bundles.files import (
    BUNDLE_FILES,
    normalize_content,
    read_bundle_file,
    read_unverified_bundle,
    render_derived_files,
)
from attestory.bundles.model import DOES_NOT_PROVE, Bundle
from attestory.bundles.origin import OriginVerifier, get_worst_finding
from attestory.errors import AttestoryError, Invalidated, Unverified
from attestory.ledger.checkpoint import Checkpoint
from attestory.ledger.merkle_tree import check_inclusion, hash_leaf
from attestory.ledger.trust import Evidence, Fault, Finding, TrustState
from attestory.state.fold import Fold, State, decode_entry, decode_partial_entry
from attestory.verification.verifier import build_key_history

_UNCHECKED = Finding("unverified", "not checked, because the entries could not be verified")
_FIRST_VERSION = "0.1.0"
"""Every version renders its reports byte for byte, so a difference is an edit."""


class BundleReport(Struct, frozen=True):
    state: TrustState
    entries: int
    integrity: Finding
    """Whether the entries are included in the bundle's checkpoint."""
    origin: Finding
    """Whether an external key or checkpoint confirms that checkpoint."""
    report: Finding
    """Whether the HTML report and the CSV table match the entries."""
    faults: list[Fault]
    strays: list[str]
    """Files in the directory that are not part of a bundle, and were not checked."""
    does_not_prove: tuple[str, ...] = DOES_NOT_PROVE


def verify_bundle(
    directory: Path, evidence: Sequence[Evidence] = (), log_keys: Sequence[str] = ()
) -> BundleReport:
    entry_count, faults, origin, report = 0, list[Fault](), _UNCHECKED, _UNCHECKED
    try:
        bundle = read_unverified_bundle(directory)
        entry_count, checkpoint = len(bundle.lines), Checkpoint.parse_unchecked(bundle.note)
        if faults := list(_iter_entry_faults(bundle, checkpoint)):
            raise Invalidated(f"#{faults[0].seq}: {faults[0].problem}")
        state = _verify_checkpoint_signature(bundle, checkpoint)
    except Unverified as error:
        integrity = Finding("unverified", str(error))
    except AttestoryError as error:
        integrity = Finding("invalidated", str(error))
    else:  # an error in a provided key or checkpoint is not a fault of the bundle
        integrity = Finding("verified", "every entry is in the tree that its checkpoint signs")
        origin = OriginVerifier(bundle, checkpoint, state).verify_origin(evidence, log_keys)
        report = _verify_report(directory, bundle)
    findings = (integrity, origin, report)
    faults = faults or [
        Fault("integrity", 0, 0, finding.summary)
        for finding in findings
        if finding.state == "invalidated"
    ]
    extra_files = sorted(path.name for path in directory.iterdir() if path.name not in BUNDLE_FILES)
    return BundleReport(
        get_worst_finding(findings).state, entry_count, *findings, faults, extra_files
    )


def _iter_entry_faults(bundle: Bundle, checkpoint: Checkpoint) -> Iterator[Fault]:
    """Step 1: check each entry's inclusion proof, position and statement signature."""
    seqs = [proof.seq for proof in bundle.proofs]
    if len(seqs) != len(bundle.lines) or seqs != sorted({0, *seqs}):
        raise Invalidated(
            "the entries and their proofs do not correspond one to one, in order from entry 0"
        )
    for seq in sorted({*bundle.manifest.matches} - {*seqs}):
        yield Fault(
            "completeness", seq, seq, "missing: the bundle lists it but does not contain it"
        )
    for line, proof in zip(bundle.lines, bundle.proofs, strict=True):
        seq = proof.seq
        try:
            check_inclusion(hash_leaf(line), seq, checkpoint.size, checkpoint.root, proof.hashes)
            entry = decode_entry(line)
            if entry.seq != seq:
                raise Invalidated(f"it holds entry {entry.seq}")
            if isinstance(entry.body, SignedStatement):
                entry.body.check_signature()
        except Unverified:
            raise
        except AttestoryError as error:
            yield Fault("integrity", seq, seq, f"altered: {error}")


def _verify_checkpoint_signature(bundle: Bundle, checkpoint: Checkpoint) -> State:
    """Step 2: check that the active key signed `checkpoint`, and return the folded state."""
    fold = Fold(track_budgets=False)
    fold.checks_roles = fold.checks_signatures = False
    parsed_lines = ((decode_partial_entry(line), line) for line in bundle.lines)
    fold.apply_entries(parsed for parsed in parsed_lines if parsed[0].tenant is None)
    keys = build_key_history(fold.state)
    if keys.verify_checkpoint(bundle.note, checkpoint.size) is None:
        raise Invalidated("the checkpoint is not signed by the ledger's key")
    if bundle.log_key != str(keys.activations[-1][1]):
        raise Invalidated("log.vkey is not the key that signed the checkpoint")
    return fold.state


def _verify_report(directory: Path, bundle: Bundle) -> Finding:
    """Step 4: render the report and the table again, and compare them with the stored files."""
    try:
        edited = [
            name
            for name, content in render_derived_files(bundle).items()
            if read_bundle_file(directory, name) != normalize_content(content)
        ]
    except Invalidated as error:
        return Finding("invalidated", str(error))
    if not edited:
        return Finding("verified", "the report and the table match the entries")
    file_names, creator_version = " and ".join(edited), bundle.manifest.version
    if creator_version not in (_FIRST_VERSION, version("attestory")):
        return Finding(
            "unverified",
            f"only version {creator_version[:40]}, which rendered {file_names}, can check it",
        )
    return Finding("invalidated", f"edited: the entries do not match {file_names}")
