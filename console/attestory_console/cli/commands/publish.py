"""The `publish` commands: copy verified entries to a SPARQL store, Neo4j or Parquet."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from attestory.errors import BadInput, NotFound, Unavailable
from attestory.publish import Publisher, TargetAddress, TargetStatus
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command

publish = Typer()

_FOLLOW_INTERVAL_SECONDS = 5


@publish.command()
@command
def sparql(
    session: Session,
    url: Annotated[str, Argument(metavar="UPDATE_URL")],
    query: Annotated[str | None, Option(help="Query URL. Default: from UPDATE_URL.")] = None,
) -> int:
    """Publish the RDF projection to a SPARQL 1.1 store. ATTESTORY_PUBLISH_AUTH is USER:PASSWORD."""
    return _add_target(session, TargetAddress("sparql", url, query))


@publish.command()
@command
def neo4j(
    session: Session,
    url: Annotated[str, Argument(metavar="BOLT_URL")],
    database: Annotated[str | None, Option(help="Default: the server's own default.")] = None,
) -> int:
    """Publish memory to Neo4j. ATTESTORY_PUBLISH_AUTH is USER:PASSWORD."""
    return _add_target(session, TargetAddress("neo4j", url, database))


@publish.command()
@command
def parquet(session: Session, directory_name: options.Directory) -> int:
    """Publish entries and views as Parquet, partitioned by day."""
    if "://" in directory_name:
        raise BadInput("DIR must be a local directory; sync it to the bucket afterwards")
    return _add_target(
        session, TargetAddress("parquet", str(Path(directory_name).expanduser().resolve()))
    )


@publish.command()
@command
def run(
    session: Session,
    follow: Annotated[bool, Option("--follow", help="Publish new entries continuously.")] = False,
) -> int:
    """Update every registered target. An unavailable target does not block the others."""
    publisher, printed = _create_publisher(session), None
    if not (addresses := publisher.list_targets()):
        raise NotFound("this ledger has no targets yet; add one with `publish parquet DIR`")
    while True:
        statuses = [_try_publish(session, publisher, address) for address in addresses]
        if statuses != printed:
            code, printed = _print_statuses(session, statuses), statuses
        if not follow:
            return code
        time.sleep(_FOLLOW_INTERVAL_SECONDS)


@publish.command()
@command
def status(session: Session) -> int:
    """Show how far behind each registered target is."""
    publisher = _create_publisher(session)
    return _print_statuses(
        session, [publisher.get_status(address) for address in publisher.list_targets()]
    )


@publish.command()
@command
def forget(session: Session, target: Annotated[str, Argument(metavar="TARGET")]) -> None:
    """Stop publishing to a target, named as `publish status` shows it. Its data stays."""
    if not _create_publisher(session).remove_target(target):
        raise NotFound(f"{target} is not a target of this ledger; see `publish status`")
    session.print_result({"forgotten": target}, f"Forgot {target}.")


def _create_publisher(session: Session) -> Publisher:
    session.wait_for_verification()
    return Publisher(session.workspace)


def _add_target(session: Session, address: TargetAddress) -> int:
    publisher = _create_publisher(session)
    target_status = _publish_target(session, publisher, address)
    publisher.save_target(address)
    return _print_statuses(session, [target_status])


def _publish_target(session: Session, publisher: Publisher, address: TargetAddress) -> TargetStatus:
    with output.show_progress(
        f"Publishing to {address.kind}", session.workspace.status().size
    ) as advance:
        return publisher.publish_entries(address, advance)


def _try_publish(session: Session, publisher: Publisher, address: TargetAddress) -> TargetStatus:
    try:
        return _publish_target(session, publisher, address)
    except (Unavailable, BadInput) as error:
        return TargetStatus(address.kind, address.place, None, None, str(error))


def _print_statuses(session: Session, statuses: list[TargetStatus]) -> int:
    rows = (
        (
            s.kind,
            s.place,
            *("" if n is None else f"{n:,}" for n in (s.published, s.behind)),
            s.error or "",
        )
        for s in statuses
    )
    headings = ("kind", "target", "published", "behind", "problem")
    session.print_table(
        statuses, headings, rows, "No targets. Add one with `publish sparql|neo4j|parquet`."
    )
    return Unavailable.exit_code if any(target_status.error for target_status in statuses) else 0
