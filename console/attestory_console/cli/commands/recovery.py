"""The `backup`, `restore` and `recover` commands."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from attestory.admin import (
    LossAcceptance,
    RecoveryResult,
    back_up_ledger,
    has_foreground_server,
    recover_ledger,
    resolve_local_directory,
    restore_ledger,
)
from attestory.errors import BadInput
from attestory.inputs import read_evidence
from attestory.results import EXIT_CODES
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command

AcceptLoss = Annotated[
    bool,
    Option("--accept-loss", help="As an owner, accept missing entries. It voids all authority."),
]
Reason = Annotated[str | None, Option("--reason", metavar="TEXT", help="For --accept-loss.")]

_MAX_RANGES = 20
_AUTHORITY_RESET_MESSAGE = (
    "Every role but yours, every token, issuer, mandate, approval, record and policy is void. "
    "Reissue them: `person grant`, `agent rotate`, `policy set`, `records set`, `mandate issue`."
)
_NOTHING_LOST_MESSAGE = (
    "The ledger matches its pin, so this run voided nothing. If the pin was rolled back too, "
    "run `attestory backup`, and `restore --accept-loss` to a new directory."
)
_UNPINNED_MESSAGE = (
    "No pin or anchor proves this is the latest copy, so it is read-only. If an owner knows that "
    "it is, they run `attestory adopt`. If later entries may have revoked something, they run "
    "`attestory recover --accept-loss`."
)


@command
def backup(session: Session, directory_name: options.Directory) -> int:
    """Export the ledger to a new directory without pausing writes, and verify the result."""
    if directory_name == "-":
        raise BadInput("a backup is several files; name a new directory")
    size = session.wait_for_verification().size
    report = back_up_ledger(
        session.workspace, Path(directory_name).expanduser(), size, output.show_progress
    )
    state = "invalidated" if report.faults else report.integrity.state
    message = f"Backed up and verified {report.entries:,} entries, in {directory_name}."
    if state != "verified":
        message = (
            f"Wrote {directory_name}, but it is not a valid backup; run `attestory verify` on it."
        )
    session.print_result(
        {"folder": directory_name, "entries": report.entries, "state": state}, message
    )
    return EXIT_CODES[state]


@command
def restore(
    session: Session,
    backup: Annotated[
        str, Argument(metavar="BACKUP", help="A backup, or an anchor that stores entries.")
    ],
    directory_name: Annotated[
        str | None, Argument(metavar="[DIR]", help="The new workspace. Default: as for -w.")
    ] = None,
    checkpoints: options.Checkpoints = None,
    accept_loss: AcceptLoss = False,
    reason: Reason = None,
) -> int:
    """Create a workspace from a backup. A backup that is known to lack later entries is refused."""
    target = resolve_local_directory(directory_name or session.location)
    acceptance = _build_loss_acceptance(session, target, accept_loss, reason)
    evidence = [read_evidence(source) for source in checkpoints or ()]
    with output.show_progress("Restoring"):
        result = restore_ledger(backup, target, evidence, acceptance)
    return _report_recovery(session, result, f"Restored {result.entries:,} entries to {target}.")


@command
def recover(
    session: Session,
    copies: Annotated[
        list[str] | None,
        Option("--from", metavar="COPY", help="A backup, a workspace or an anchor. Repeatable."),
    ] = None,
    checkpoints: options.Checkpoints = None,
    accept_loss: AcceptLoss = False,
    reason: Reason = None,
) -> int:
    """Repair damaged or missing entries from copies and anchors. The old files are kept.

    Only entries that a checkpoint proves are used. The server is stopped during recovery.
    """
    directory = resolve_local_directory(session.location)
    acceptance = _build_loss_acceptance(session, directory, accept_loss, reason)
    evidence = [read_evidence(source) for source in checkpoints or ()]
    if has_foreground_server(directory):
        output.print_note(
            "This stops the server. Start it again afterwards, or nobody can reach it."
        )
    with output.show_progress("Recovering"):
        result = recover_ledger(directory, copies or (), evidence, acceptance)
    if acceptance and result.outcome != "carried on":
        output.print_note(_NOTHING_LOST_MESSAGE)
    message = "No repair was needed" if result.outcome == "sound" else "Repaired the ledger"
    lines = [f"{message}: it has {result.entries:,} entries.", *_describe_restored(result)]
    return _report_recovery(session, result, *lines)


def _describe_restored(result: RecoveryResult) -> Iterator[str]:
    if result.outcome == "refilled" and not result.restored:
        yield "Rebuilt it from the entries in its own file; none came from a copy."
    for source in dict.fromkeys(span.source for span in result.restored):
        spans = [(span.seq, span.through) for span in result.restored if span.source == source]
        count = sum(through - seq + 1 for seq, through in spans)
        ranges = [f"#{seq}" + f" to #{through}" * (through > seq) for seq, through in spans]
        if len(ranges) > _MAX_RANGES:
            ranges[_MAX_RANGES:] = [f"and {len(ranges) - _MAX_RANGES:,} more (see --json)"]
        noun = "entry" if count == 1 else "entries"
        yield f"Restored {count:,} {noun} from {source}: {', '.join(ranges)}."


def _build_loss_acceptance(
    session: Session, directory: Path, accept_loss: bool, reason: str | None
) -> LossAcceptance | None:
    if accept_loss != bool(reason):
        raise BadInput("--accept-loss and --reason must be used together")
    if not reason:
        return None
    key = session.load_key(session.get_key_path(directory))
    key.unlock()
    return LossAcceptance(key, reason)


def _report_recovery(session: Session, result: RecoveryResult, message: str, *details: str) -> int:
    for warning in result.warnings:
        output.print_note(warning)
    session.print_result(result, message)
    for line in () if session.json else details:
        output.print_line(line)
    if result.saved:
        output.print_note(f"The original files are saved in {result.saved}.")
    if result.outcome == "carried on":
        output.print_note(
            f"Entry #{result.entries - 1} accepts the loss of {result.lost:,} known entries.",
            _AUTHORITY_RESET_MESSAGE,
        )
    if result.unproven:
        output.print_note(
            f"No checkpoint proves the last {result.unproven:,} entries; review them."
        )
    if not result.is_pinned:
        output.print_note(_UNPINNED_MESSAGE)
    return max(EXIT_CODES[result.state], 0 if result.is_pinned else EXIT_CODES["unverified"])
