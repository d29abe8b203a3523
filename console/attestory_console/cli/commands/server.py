"""The `serve` and `stop` commands."""

from pathlib import Path
from typing import Annotated

from typer import Option

from attestory.admin import (
    DEFAULT_ADDRESS,
    resolve_local_directory,
    serve_workspace,
    stop_server,
)
from attestory.errors import NotFound
from attestory_console.cli.session import Session, command


@command
def serve(
    session: Session,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Beyond loopback it needs TLS, or --behind-proxy.")
    ] = DEFAULT_ADDRESS,
    tls_cert: Annotated[
        Path | None, Option(metavar="FILE", help="The certificate and its chain, in PEM.")
    ] = None,
    tls_key: Annotated[Path | None, Option(metavar="FILE", help="Its private key.")] = None,
    behind_proxy: Annotated[
        str | None, Option(metavar="URL", help="A proxy provides TLS, and clients use this URL.")
    ] = None,
    metrics_token_file: Annotated[
        str | None, Option(metavar="FILE", help="Contains a bearer token for /metrics only.")
    ] = None,
) -> None:
    """Serve the workspace, to this machine and over HTTP, until stopped.

    Commands start a background server automatically. This command replaces it.
    """
    directory = session.directory

    def print_address(socket: str, url: str) -> None:
        result = {"workspace": str(directory), "socket": socket, "url": url}
        session.print_result(result, f"Serving {directory} at {url}")

    serve_workspace(
        directory, listen, tls_cert, tls_key, behind_proxy, metrics_token_file, print_address
    )


@command
def stop(session: Session) -> None:
    """Shut the server down gracefully. Returns after it has released the workspace's files."""
    try:
        directory = session.directory
    except NotFound:  # its ledger may have been deleted while it ran
        directory = resolve_local_directory(session.location)
    stopped = stop_server(directory)
    session.print_result({"stopped": stopped}, "Stopped." if stopped else "No server was running.")
