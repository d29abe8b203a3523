"""The `issuer` and `webhook` commands."""

from typing import Annotated

from typer import Argument, Option, Typer

from attestory.inputs import WebhookFormat, read_text
from attestory.results import describe_alert
from attestory.timestamps import format_display_time
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command, read_command

issuer = Typer()
webhook = Typer()


@issuer.command("set")
@command
def set_issuer(
    session: Session,
    name: options.Name,
    keys: Annotated[
        str, Option("--keys", metavar="FILE", help="Its public keys: a JWK set or SPIFFE bundle.")
    ],
    audience: Annotated[str, Option("--audience", metavar="AUD", help="The `aud` to require.")],
    agents: Annotated[
        list[str],
        Option("--agent", metavar="PATTERN", help="Agent ids allowed as `sub`. Repeatable."),
    ],
    iss: Annotated[
        str | None, Option("--iss", metavar="ISS", help="The `iss` to require. SPIFFE needs none.")
    ] = None,
) -> None:
    """Accept an issuer's JWTs as agents' credentials, or replace its keys."""
    session.print_recorded(session.workspace.set_issuer(name, keys, audience, agents, iss))


@issuer.command("remove")
@command
def remove_issuer(session: Session, name: options.Name) -> None:
    """Stop accepting an issuer's JWTs immediately."""
    session.print_recorded(session.workspace.remove_issuer(name))


@issuer.command("list")
@read_command
def list_issuers(session: Session) -> None:
    """List the issuers whose JWTs are accepted."""
    issuers = session.workspace.issuers(session.as_of)
    if session.as_of is None:
        for name, alert_time in session.workspace.list_issuer_alerts().items():
            output.print_note(f"At {format_display_time(alert_time)}, {describe_alert(name)}.")
    rows = ((i.name, i.iss, i.audience, len(i.keys), ", ".join(i.agents)) for i in issuers)
    session.print_table(
        issuers, ("name", "iss", "audience", "keys", "agents"), rows, "There is no issuer."
    )


@webhook.command("set")
@command
def set_webhook(
    session: Session,
    url: Annotated[str, Argument(metavar="URL", help="Or -, to read it from standard input.")],
    body_format: Annotated[
        WebhookFormat | None, Option("--format", help="The body's format. Default: from the URL.")
    ] = None,
) -> None:
    """Send new holds and integrity alarms to a URL. Prints the secret that signs the events."""
    secret = session.workspace.set_webhook(read_text(url) if url == "-" else url, body_format)
    output.print_note("Give the receiver this secret, which is shown only once:")
    session.print_result({"secret": secret}, secret)


@webhook.command("remove")
@command
def remove_webhook(session: Session) -> None:
    """Stop sending events."""
    session.print_recorded(session.workspace.remove_webhook())


@webhook.command("show")
@command
def show_webhook(session: Session) -> None:
    """Show the webhook's host, and the error if the last delivery failed."""
    status = session.workspace.webhook()
    message = f"Sending events to {status.host}." if status.host else "There is no webhook."
    session.print_result(
        status, message, status.failure and f"The last delivery failed: {status.failure}"
    )


@webhook.command("test")
@command
def test_webhook(session: Session) -> None:
    """Send a test event now."""
    session.workspace.try_webhook()
    session.print_result({"delivered": True}, "Delivered.")
