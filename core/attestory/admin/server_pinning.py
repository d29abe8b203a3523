"""Register a team's server on this machine, and pin its ledger."""

import ssl
from contextlib import closing

from attestory.client.network_transport import NetworkTransport
from attestory.client.pin_store import ServerPinStore
from attestory.errors import BadInput, Invalidated, Unavailable
from attestory.parsing.input_files import read_text
from attestory.paths import write_private_file


def open_server_pins(url: str) -> ServerPinStore:
    """Return the pin store of the server at `url`, whose scheme defaults to https."""
    return ServerPinStore.from_url(url if "://" in url else f"https://{url}")


def pin_server(pins: ServerPinStore, ca: str | None, expected: str | None) -> None:
    """Pin the server's ledger. On any failure, restore the previous pin and CA certificate."""
    if alarm := pins.alarm:
        raise pins.build_alarm_error(alarm)
    is_new, previous_ca = (
        pins.ledger_id is None,
        pins.ca_file.read_bytes() if pins.ca_file.exists() else None,
    )
    try:
        if ca:
            write_private_file(pins.ca_file, _read_certificates(ca))
        with closing(NetworkTransport(pins)) as server:
            actual = server.fetch_server_info().ledger
        if expected is not None and expected.strip().lower() != actual:
            raise Invalidated(f"{pins.url} serves the ledger {actual}, not {expected}")
    except BaseException as error:
        if is_new:
            pins.remove_pins()
        elif previous_ca:
            write_private_file(pins.ca_file, previous_ca)
        else:
            pins.ca_file.unlink(missing_ok=True)
        if isinstance(error, Unavailable) and "WRONG_VERSION_NUMBER" in str(error):
            http_url = pins.url.replace("https", "http", 1)
            raise Unavailable(
                f"{pins.url} has no TLS; if it is on this machine, use {http_url}"
            ) from None
        raise


def _read_certificates(file: str) -> bytes:
    text = read_text(file)
    try:
        ssl.create_default_context(cadata=text.encode("ascii", "ignore").decode() or "none")
    except ssl.SSLError:
        raise BadInput(f"{file}: not a certificate in PEM") from None
    return text.encode()
