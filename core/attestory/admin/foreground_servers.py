"""Run a workspace's server, or a witness, in this process until it is interrupted."""

import re
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from attestory.admin.anchor_checkpoints import read_verifier_key
from attestory.anchors.witness import KEY_FILE, Witness
from attestory.client import launch
from attestory.client.discovery import (
    uses_server,
)
from attestory.client.exclusive_lock import acquire_exclusive_lock
from attestory.errors import BadInput, NotAllowed, Unavailable
from attestory.ledger.checkpoint import LogKey
from attestory.masking.log_formatter import configure_logging
from attestory.parsing.input_files import read_text
from attestory.paths import get_socket_path
from attestory.server.network_listener import NetworkListener
lazy from attestory.server.main import run_server
lazy from attestory.server.witness import create_witness_server


def serve_workspace(
    directory: Path,
    listen: str,
    tls_cert: Path | None,
    tls_key: Path | None,
    proxy_url: str | None,
    metrics_token_file: str | None,
    on_listening: Callable[[str, str], None],
) -> None:
    """Replace any background server. `on_listening` receives the Unix socket's path and the URL."""
    if not uses_server(directory):
        raise NotAllowed(f"{directory} cannot be written, so it opens with no server")
    if has_foreground_server(directory):
        raise Unavailable(f"another program serves {directory}; run `attestory stop` first")
    metrics_token = read_text(metrics_token_file).strip() if metrics_token_file else None
    network = NetworkListener(listen, tls_cert, tls_key, proxy_url, metrics_token)
    lock = acquire_exclusive_lock(directory)
    listener = launch.create_listener(directory)
    configure_logging()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the files are closed
    with suppress(KeyboardInterrupt):
        on_listening(listener.getsockname(), network.url)
        run_server(directory, lock, listener, network=network)


def has_foreground_server(directory: Path) -> bool:
    """Return whether `directory` has a server other than the auto-started background one."""
    if not launch.is_server_running(directory):
        return False
    # Only a background server is given a log, which is opened after its socket.
    log = launch.get_log_path(directory)
    return (
        not log.exists() or log.stat().st_mtime_ns < get_socket_path(directory).stat().st_mtime_ns
    )


def serve_witness(
    directory: Path,
    log_keys: Sequence[str],
    listen: str,
    name: str | None,
    on_listening: Callable[[str, str, Path], None],
) -> None:
    """Cosign for `log_keys`. `on_listening` receives the URL, the witness's key and its file."""
    address = re.fullmatch(r"\[?(.+?)\]?:(\d{1,5})", listen, re.ASCII)
    if address is None or int(address[2]) > 65535:
        raise BadInput("--listen takes HOST:PORT, such as 127.0.0.1:7380")
    cosigner = Witness(
        directory, [LogKey.parse(read_verifier_key(key_or_path)) for key_or_path in log_keys], name
    )
    family = socket.AF_INET6 if ":" in address[1] else socket.AF_INET
    try:
        listener = socket.create_server((address[1], int(address[2])), family=family)
    except OSError as error:
        raise Unavailable(f"cannot listen on {listen}: {error}") from None
    with listener, suppress(KeyboardInterrupt):
        url = f"http://{listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
        on_listening(url, str(cosigner.key), directory / KEY_FILE)
        create_witness_server(cosigner).run([listener])
