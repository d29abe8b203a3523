"""The `anchor` commands: add, list and remove anchors, publish to them and fetch checkpoints."""

from collections.abc import Sequence
from typing import Annotated

from typer import Argument, Option, Typer

from attestory.admin import fetch_checkpoint, normalize_address, read_witness_key
from attestory.errors import Invalidated, NotFound, Unavailable, Unverified
from attestory.inputs import DEFAULT_RETAIN_DAYS
from attestory.results import AnchorStatus
from attestory.timestamps import format_display_time, parse_duration
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command

anchor = Typer()

Address = Annotated[
    str,
    Argument(
        metavar="ADDRESS", help="A directory, git+REMOTE, s3://BUCKET/PREFIX or a witness's URL."
    ),
]
WitnessKey = Annotated[
    str | None,
    Option("--witness-key", metavar="FILE", help="A witness's witness.vkey, or the line in it."),
]
_DISPLAY_STATES = {"current": "verified", "behind": "pending", "unreached": "unverified"}
_NO_ANCHOR_MESSAGE = "There is no anchor; add one with `attestory anchor add`."


@anchor.command()
@command
def add(
    session: Session,
    address: Address,
    name: Annotated[str | None, Option("--name", metavar="NAME")] = None,
    every: Annotated[str, Option("--every", metavar="TIME", help="How often to publish.")] = "5m",
    entries: Annotated[
        bool, Option("--entries", help="Also store every entry, for `recover`.")
    ] = False,
    witness: WitnessKey = None,
    retain_days: Annotated[
        int, Option("--retain-days", metavar="N", help="For S3: the Object Lock retention period.")
    ] = DEFAULT_RETAIN_DAYS,
    off_machine: Annotated[
        bool, Option("--off-machine", help="The directory is replicated off this machine.")
    ] = False,
) -> int:
    """Add an anchor and publish to it. The server then publishes on a schedule."""
    seconds, key = (
        int(parse_duration(every).total_seconds()),
        witness and read_witness_key(witness),
    )
    added = session.workspace.add_anchor(
        normalize_address(address), name, seconds, entries, key, retain_days, off_machine
    )
    _print_anchors(session, [added])
    if added.same_machine:
        output.print_note(
            "It is on the ledger's own disk, so its entries do not count as anchored."
        )
    return _get_exit_code([added])


@anchor.command()
@command
def publish(
    session: Session, names: Annotated[list[str] | None, Argument(metavar="[NAME]...")] = None
) -> int:
    """Publish the latest checkpoint now. Exits 1 if an anchor is unreachable, 5 if contradicted."""
    with output.show_progress("Publishing"):
        published = session.workspace.publish_anchors(tuple(names or ()))
    if not published:
        raise NotFound(_NO_ANCHOR_MESSAGE)
    _print_anchors(session, published)
    if any(status.state == "behind" for status in published):
        output.print_note(f"Nothing was published: {session.workspace.status().cannot_write}")
        return (
            Invalidated if session.report_trust_state() == "invalidated" else Unverified
        ).exit_code
    return _get_exit_code(published)


@anchor.command("list")
@command
def list_anchors(session: Session) -> None:
    """List each anchor's state, last anchored entry, last contact and last error."""
    _print_anchors(session, session.workspace.anchors())


@anchor.command()
@command
def remove(
    session: Session,
    name: options.Name,
    disregard: Annotated[
        bool, Option("--disregard", help="Remove it even if the ledger contradicts it.")
    ] = False,
) -> None:
    """Stop using an anchor. Its stored data is not deleted."""
    session.workspace.remove_anchor(name, disregard)
    session.print_result({"removed": name}, f"Removed the anchor {name}.")


@anchor.command()
@command
def key(session: Session) -> None:
    """Print the ledger's public key, which a witness's operator needs."""
    log_key = session.wait_for_verification().log_key
    session.print_result({"log_key": log_key}, log_key)


@anchor.command()
@command
def fetch(
    session: Session,
    address: Address,
    witness: WitnessKey = None,
    log_key: Annotated[
        str | None, Option("--log-key", metavar="FILE", help="The key of the ledger to fetch.")
    ] = None,
) -> None:
    """Print an anchor's latest checkpoint. It needs no workspace.

    Except for a witness, prefer `verify --checkpoint ADDRESS`, which also checks earlier ones.
    """
    note = fetch_checkpoint(address, witness, log_key)
    if session.json:
        output.print_json_lines([{"checkpoint": note}])
    else:
        output.print_text(note)


def _get_exit_code(anchors: Sequence[AnchorStatus]) -> int:
    codes = {"contradicted": Invalidated.exit_code, "unreached": Unavailable.exit_code}
    return max(codes.get(status.state, 0) for status in anchors)


def _print_anchors(session: Session, anchors: Sequence[AnchorStatus]) -> None:
    rows = (
        (
            status.name,
            output.format_state(
                _DISPLAY_STATES.get(status.state, "invalidated"),
                "unreachable" if status.state == "unreached" else status.state,
            ),
            f"#{status.reach - 1}" if status.reach else "nothing",
            format_display_time(status.at) if status.at else "",
            status.address,
            output.format_free_text(status.error),
        )
        for status in anchors
    )
    session.print_table(
        anchors,
        ("name", "state", "reach", "last seen", "address", "last error"),
        rows,
        _NO_ANCHOR_MESSAGE,
    )
