"""When each issuer's agents last presented a JWT that none of its registered keys signed.

That is how a key rotation shows. Anyone can forge such a token, so an alert holds nothing from it,
changes no verdict, stays out of the ledger, and is raised at most once an hour for each issuer.
"""

import logging
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from attestory.authority.state import Issuer
from attestory.paths import compute_short_digest, write_private_file

_INTERVAL = timedelta(hours=1)

log = logging.getLogger("attestory")


class IssuerAlerts:
    def __init__(self, state_directory: Path) -> None:
        self._directory = state_directory / "issuer-alerts"

    def _get_path(self, issuer: Issuer) -> Path:
        """The name depends on the keys, so registering new ones clears the alert."""
        return self._directory / compute_short_digest(" ".join((issuer.name, *issuer.keys)))

    def read_alert_time(self, issuer: Issuer) -> datetime | None:
        with suppress(OSError, ValueError):
            return datetime.fromisoformat(self._get_path(issuer).read_text("ascii"))
        return None

    def record_alert(self, issuer: Issuer, now: datetime) -> None:
        if (previous := self.read_alert_time(issuer)) and now - previous < _INTERVAL:
            return
        with suppress(OSError):  # the caller still receives the error
            write_private_file(self._get_path(issuer), now.isoformat().encode())
            log.warning("%s", describe_alert(issuer.name))


def describe_alert(issuer_name: str) -> str:
    return (
        f"a JWT for issuer {issuer_name} was refused because no registered key signed it; if the "
        "issuer has rotated its keys, an owner must run `attestory issuer set` with the new ones"
    )
