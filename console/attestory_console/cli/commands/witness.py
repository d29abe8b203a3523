"""The `witness` command: run a witness for another team's ledgers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from attestory.admin import serve_witness
from attestory_console.cli.session import Session, command


@command
def witness(
    session: Session,
    directory_name: Annotated[str, Argument(metavar="DIR", help="Stores its key and checkpoints.")],
    log_keys: Annotated[
        list[str],
        Option("--log-key", metavar="FILE", help="A ledger's log.vkey, or its line. Repeatable."),
    ],
    listen: Annotated[str, Option("--listen", metavar="HOST:PORT")] = "127.0.0.1:7380",
    name: Annotated[str | None, Option("--name", metavar="NAME", help="For a new witness.")] = None,
) -> None:
    """Cosign checkpoints of the ledgers named, as long as each extends the one before.

    It serves C2SP tlog-witness over plain HTTP: put it behind a proxy that adds TLS.
    """
    directory = Path(directory_name).expanduser()

    def print_address(url: str, key: str, key_file: Path) -> None:
        message = f"Witnessing on {url}. Give each team the key in {key_file}: {key}"
        session.print_result({"url": url, "witness_key": key}, message)

    serve_witness(directory, log_keys, listen, name, print_address)
