"""Repair or restore a ledger: back up its files, then replace them with the planned history."""

import secrets
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from attestory.admin.entry_collector import LEDGER_FILES, EntryCollector, RestoredRange
from attestory.admin.recovery_plan import RecoveryPlan, plan_recovery
from attestory.anchors.addresses import fetch_evidence, get_anchor_type, open_object_store
from attestory.anchors.external_evidence import iter_anchor_evidence, iter_other_copy_evidence
from attestory.anchors.object_store import iter_unverified_entries
from attestory.authority.keys import Signer
from attestory.authority.recovery import Recover
from attestory.authority.state import OWNER
from attestory.authority.statement import SignedStatement, Terms, sign_act
from attestory.client.discovery import WorkspaceLocation, resolve_directory
from attestory.client.exclusive_lock import acquire_exclusive_lock
from attestory.engine.ledger_creation import (
    STAGING_FILE,
    STAGING_FILES,
    VIEWS_FILES,
    check_directory_unused,
    create_workspace_directory,
    remove_files,
)
from attestory.engine.node import build_node_unsupported_error
from attestory.engine.workspace_verification import verify_directory
from attestory.engine.writer import Writer
from attestory.errors import BadInput, Invalidated, NotAllowed, NotFound, Unavailable
from attestory.ledger.checkpoint import StoredCheckpoint
from attestory.ledger.trust import Evidence, TrustState, parse_checkpoint_size
from attestory.operations.statements import append_statement
from attestory.paths import LEDGER_FILE, fsync_path, is_export
from attestory.storage.database import Database
from attestory.storage.duckdb_log import CHECKPOINT_INTERVAL, LogStore
from attestory.storage.export import DAMAGE_FILE
from attestory.storage.key_store import KeyStore
from attestory.storage.node_membership import NodeMembership
from attestory.timestamps import Clock, get_system_time
from attestory.verification.verifier import scan_log

DAMAGED_DIRECTORY = "damaged"
RESTORE_MARKER = "restore.partial"
"""Present while `restore` runs, so that it can run again after the ledger is in place."""


class LossAcceptance(NamedTuple):
    """An owner's consent to continue without the unrecoverable entries."""

    key: Signer
    reason: str


class RecoveryResult(Struct, frozen=True):
    outcome: Literal["sound", "refilled", "carried on"]
    entries: int
    state: TrustState
    is_pinned: bool
    """Whether its pin and key are on this machine. If not, it may be stale, and is read-only."""
    saved: str | None
    """The directory with a backup of the replaced files."""
    lost: int
    """How many entries are known to be lost."""
    unproven: int
    """How many retained entries are attested only by the owner, not by a checkpoint."""
    warnings: list[str]
    restored: list[RestoredRange]
    """The entries that were taken from copies."""


def restore_ledger(
    backup: str,
    location: WorkspaceLocation,
    evidence: Sequence[Evidence] = (),
    accept_loss: LossAcceptance | None = None,
    clock: Clock = get_system_time,
) -> RecoveryResult:
    """Create a workspace at `location` from `backup`, an export or an anchor with entries."""
    directory = resolve_directory(location)
    marker = directory / RESTORE_MARKER
    is_resumed = marker.exists()
    if (directory / LEDGER_FILE).exists() and not is_resumed:
        raise BadInput(
            f"{directory} already contains a ledger; choose a new directory, or repair it with "
            "`recover`"
        )
    if (Path(backup) / DAMAGE_FILE).exists() and not accept_loss:
        raise Invalidated(f"{backup} was made from an invalidated ledger; see its {DAMAGE_FILE}")
    is_new = not directory.exists()
    create_workspace_directory(directory)
    if not (is_resumed or KeyStore(directory).read_pin()):
        check_directory_unused(directory)
    marker.touch()
    try:
        result = recover_ledger(directory, [backup], evidence, accept_loss, clock)
        marker.unlink()
        return result
    finally:
        if not (directory / LEDGER_FILE).exists():
            marker.unlink(missing_ok=True)
        if is_new and not any(directory.iterdir()):
            directory.rmdir()


def recover_ledger(
    location: WorkspaceLocation,
    copies: Sequence[str] = (),
    evidence: Sequence[Evidence] = (),
    accept_loss: LossAcceptance | None = None,
    clock: Clock = get_system_time,
) -> RecoveryResult:
    """Repair the ledger at `location` from `copies` and its anchors.

    Raises Invalidated if entries are still missing, unless `accept_loss` applies.
    """
    directory = resolve_directory(location)
    if not directory.is_dir() or is_export(directory):
        raise NotFound(f"there is no workspace at {directory}; `attestory restore` makes one")
    key_store, has_ledger_file = KeyStore(directory), (directory / LEDGER_FILE).exists()
    with acquire_exclusive_lock(directory), tempfile.TemporaryFile() as spool:
        collector = EntryCollector(spool)
        if has_ledger_file:
            collector.add_directory(directory)
        collector.add_staging_file(directory)
        provided = [
            *evidence,
            *(item for source in copies for item in _add_copy(collector, source)),
        ]
        recovery_plan = _build_plan(directory, collector, key_store, provided)
        # Without the key, the ledger may have continued elsewhere, as for a detached replica.
        is_pinned = bool(
            key_store.read_pin()
            and recovery_plan.log_key
            and key_store.load_signer(recovery_plan.log_key)
        )
        backup_directory = None
        acceptance = None if is_pinned else accept_loss
        if recovery_plan.problem and not acceptance:
            raise Invalidated(_format_incomplete_error(recovery_plan, collector.warnings))
        is_valid = (
            has_ledger_file
            and not acceptance
            and _is_ledger_valid(directory, len(recovery_plan.leaves))
        )
        if not is_valid:
            backup_directory = _install_ledger(
                directory, key_store, collector, recovery_plan, acceptance, clock()
            )
        is_pinned = is_pinned or bool(acceptance)
        final_report = verify_directory(directory, () if is_pinned else provided, views=False)
    size = len(recovery_plan.leaves)
    if collector.end > size and not acceptance:
        collector.warnings.append(
            f"entries up to #{collector.end - 1} were found, and those from #{size} on are left "
            "out, since no checkpoint of this history proves them"
        )
    return RecoveryResult(
        outcome="carried on" if acceptance else "sound" if is_valid else "refilled",
        entries=final_report.entries,
        state=final_report.ledger_state,
        is_pinned=is_pinned,
        saved=str(backup_directory) if backup_directory else None,
        lost=max(
            max(map(parse_checkpoint_size, recovery_plan.lost_checkpoints), default=size) - size, 0
        ),
        unproven=size - recovery_plan.verified_size,
        warnings=collector.warnings,
        restored=collector.list_restored(recovery_plan.leaves, directory),
    )


def _is_ledger_valid(directory: Path, expected_size: int) -> bool:
    try:
        report = verify_directory(directory, views=False)
    except Unavailable:  # DuckDB reports corruption with many different messages
        return False
    return not report.faults and report.entries == expected_size


def _add_copy(collector: EntryCollector, source: str) -> list[Evidence]:
    """Add the entries of `source` to `collector`. For an anchor, also return its evidence."""
    directory = resolve_directory(source)
    if is_export(directory) or (directory / LEDGER_FILE).exists():
        collector.add_directory(directory)
        return []
    if get_anchor_type(source) == "folder" and not (directory / "checkpoints").is_dir():
        raise NotFound(f"{source} is not a backup, a workspace or an anchor")
    evidence = fetch_evidence(source)
    collector.add_lines(
        iter_unverified_entries(open_object_store(source), collector.warnings.append),
        evidence.source,
    )
    return [evidence]


def _build_plan(
    directory: Path, collector: EntryCollector, key_store: KeyStore, provided: list[Evidence]
) -> RecoveryPlan:
    for anchor in key_store.anchors.list_anchors():
        try:
            if anchor.entries:
                lines = iter_unverified_entries(
                    open_object_store(anchor.address), collector.warnings.append
                )
                collector.add_lines(lines, anchor.source)
        except (Unavailable, OSError) as error:
            collector.warnings.append(f"could not read entries from {anchor.source}: {error}")
    pin = key_store.read_pin()
    ledger_id = (pin and pin.first_entry) or collector.first_entry
    evidence = [
        *key_store.list_evidence(),
        *key_store.list_retained(ledger_id),
        *iter_anchor_evidence(key_store),
        *provided,
    ]
    # The ledger may have continued at another path. For a node that is valid: it will replicate.
    if not (pin and NodeMembership(directory, ledger_id).is_node):
        evidence += iter_other_copy_evidence(key_store, ledger_id)
    if not pin:  # the copies' own checkpoints are then the best evidence of the size
        evidence += [
            Evidence(f"the checkpoint in {source}", note)
            for source, note in collector.latest_note_by_source.items()
        ]
    collector.warnings += [item.unreached for item in evidence if item.unreached]
    reachable = [item for item in evidence if not item.unreached]
    return plan_recovery(collector, reachable, ledger_id, pin)


def _format_incomplete_error(recovery_plan: RecoveryPlan, warnings: list[str]) -> str:
    return (
        f"no copy completes the ledger ({'; '.join([recovery_plan.problem or '', *warnings])}), "
        "so nothing was changed. The missing entries may have revoked authority. Give "
        "another copy, or have an owner add --accept-loss, which keeps #0 to "
        f"#{len(recovery_plan.leaves) - 1} and voids all authority"
    )


def _install_ledger(
    directory: Path,
    key_store: KeyStore,
    collector: EntryCollector,
    recovery_plan: RecoveryPlan,
    acceptance: LossAcceptance | None,
    now: datetime,
) -> Path | None:
    """Replace the ledger with `recovery_plan`, and return the backup directory.

    The new file is renamed last, so the command can be rerun after a crash. Once the pin or the old
    files may have changed, the staging file is left for that rerun to read.
    """
    remove_files(directory, *STAGING_FILES)
    with closing(Database(directory)) as database:
        store = LogStore(database, STAGING_FILE)
        try:
            store.create_tables()
            store.load_lines(
                collector.iter_line_chunks(recovery_plan.leaves),
                _list_plan_checkpoints(recovery_plan),
            )
            store.flush_wal()
            writer = acceptance and _stage_loss_statement(
                store, key_store, collector, recovery_plan, acceptance, now
            )
            backup_directory = _back_up_files(directory, key_store, now)
        except BaseException:
            remove_files(directory, *STAGING_FILES)
            raise
        if writer:
            writer.commit_pending()
            store.flush_wal()
    remove_files(directory, LEDGER_FILES[1], *VIEWS_FILES)
    (directory / STAGING_FILE).replace(directory / LEDGER_FILE)
    remove_files(directory, *STAGING_FILES)
    if not (directory / ".gitignore").exists():
        (directory / ".gitignore").write_text("*\n")
    fsync_path(directory)
    return backup_directory


def _list_plan_checkpoints(recovery_plan: RecoveryPlan) -> list[StoredCheckpoint]:
    """Return the checkpoints to store. A commit overwrites the latest row, so add one if absent."""
    size = len(recovery_plan.leaves)
    is_needed = size % CHECKPOINT_INTERVAL and all(
        checkpoint.size != size for checkpoint in recovery_plan.checkpoints
    )
    return (
        [*recovery_plan.checkpoints, StoredCheckpoint(size, "")]
        if is_needed
        else recovery_plan.checkpoints
    )


def _back_up_files(directory: Path, key_store: KeyStore, now: datetime) -> Path | None:
    files = [directory / name for name in (*LEDGER_FILES, *VIEWS_FILES)]
    existing_files = [file for file in (*files, key_store.directory / "pin") if file.exists()]
    if not existing_files:
        return None
    backup_directory = (
        directory / DAMAGED_DIRECTORY / f"{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}"
    )
    backup_directory.mkdir(parents=True)
    try:
        for file in existing_files:
            fsync_path(Path(shutil.copyfile(file, backup_directory / file.name)))
    except BaseException:
        shutil.rmtree(backup_directory)  # a partial backup would look complete and waste disk space
        raise
    for path in (backup_directory, backup_directory.parent, directory):
        fsync_path(path)
    return backup_directory


def _stage_loss_statement(
    store: LogStore,
    key_store: KeyStore,
    collector: EntryCollector,
    recovery_plan: RecoveryPlan,
    acceptance: LossAcceptance,
    now: datetime,
) -> Writer:
    """Return a writer with the owner's signed loss statement pending."""
    scan_result = scan_log(
        collector.iter_line_chunks(recovery_plan.leaves),
        recovery_plan.checkpoints,
        track_budgets=True,
    )
    state, signer = scan_result.state, scan_result.state.find_person_by_key(acceptance.key.public)
    if signer is None:
        raise NotAllowed(
            "your key is not registered in the remaining entries; an owner must sign this"
        )
    signer.require_role((OWNER,), None)
    if not acceptance.reason.strip():
        raise BadInput("give a reason")
    if NodeMembership(store.database.directory, state.first_entry).is_node:
        raise build_node_unsupported_error()
    writer = Writer(store, key_store, state, scan_result.outline.tree)
    writer.set_time(now)
    key = key_store.create_signer(f"attestory/{secrets.token_hex(12)}").key
    act = Recover(
        recovery_plan.leaves[-1].hex(),
        recovery_plan.verified_size,
        recovery_plan.lost_checkpoints,
        str(key),
        acceptance.reason,
    )
    terms = Terms(state.first_entry, signer.name, None, writer.now)
    append_statement(
        writer, SignedStatement.from_envelope(sign_act(act, terms, acceptance.key), Recover)
    )
    return writer
