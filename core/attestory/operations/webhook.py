"""Store the webhook's settings, and deliver events signed as Standard Webhooks specifies."""

import hashlib
import hmac
import secrets
import time
from base64 import b64decode, b64encode
from contextlib import closing
from datetime import datetime
from pathlib import Path
lazy from http.client import HTTPException

import msgspec
from msgspec import Struct

from attestory.authority.integration_settings import SetWebhook
from attestory.errors import BadInput, Unavailable
from attestory.operations.webhook_formats import (
    WebhookEvent,
    WebhookFormat,
    detect_format,
    format_event,
)
from attestory.paths import write_private_file
from attestory.urls import create_connection, parse_url

_TIMEOUT_SECONDS = 10
_SECRET_PREFIX = "whsec_"


class Webhook(Struct, frozen=True, omit_defaults=True):
    url: str
    secret: str
    format: WebhookFormat | None = None
    """None to detect it from the path of `url`."""

    @classmethod
    def from_url(cls, url: str, body_format: WebhookFormat | None = None) -> Webhook:
        return cls(
            url.strip(), _SECRET_PREFIX + b64encode(secrets.token_bytes(32)).decode(), body_format
        )

    @property
    def key(self) -> bytes:
        try:
            if len(key := b64decode(self.secret.removeprefix(_SECRET_PREFIX), validate=True)) >= 24:
                return key
        except ValueError:
            pass
        raise BadInput(f"a webhook's secret is {_SECRET_PREFIX} and at least 24 bytes in base64")

    def to_act(self) -> SetWebhook:
        settings = f"{self.url} {self.format}" if self.format else self.url
        sha256 = hashlib.sha256(self.key + settings.encode(errors="replace")).hexdigest()
        return SetWebhook(parse_url(self.url).hostname, sha256)


class DeliveryProgress(Struct, frozen=True):
    next: int = 0
    """The seq of the first entry whose event is not yet delivered."""
    alarm: str | None = None
    failure: str | None = None
    """Why the last delivery failed, if it did."""
    issuer_alerts: dict[str, datetime] = {}
    """For each issuer, the time of the last alert that was delivered."""


class WebhookStore:
    """The webhook's settings and delivery progress, stored beside the ledger's private key."""

    def __init__(self, directory: Path) -> None:
        self._webhook_file, self._progress_file = (
            directory / "webhook.json",
            directory / "webhook-progress.json",
        )

    def load_webhook(self) -> Webhook | None:
        try:
            return msgspec.json.decode(self._webhook_file.read_bytes(), type=Webhook)
        except FileNotFoundError:
            return None

    def load_progress(self) -> DeliveryProgress:
        try:
            return msgspec.json.decode(self._progress_file.read_bytes(), type=DeliveryProgress)
        except FileNotFoundError:
            return DeliveryProgress()

    def save_progress(self, progress: DeliveryProgress) -> None:
        write_private_file(self._progress_file, msgspec.json.encode(progress))

    def save_webhook(self, webhook: Webhook | None, seq: int) -> None:
        if webhook is None:
            return self._webhook_file.unlink(missing_ok=True)
        if self.load_webhook() is None:
            self.save_progress(DeliveryProgress(seq))
        return write_private_file(self._webhook_file, msgspec.json.encode(webhook))


def deliver_event(webhook: Webhook, event_id: str, event: WebhookEvent) -> int:
    """POST `event` and return the HTTP status. A retry must use the same `event_id`."""

    url, now = parse_url(webhook.url), int(time.time())
    body = msgspec.json.encode(format_event(event, webhook.format or detect_format(url.path)))
    signature = hmac.digest(webhook.key, f"{event_id}.{now}.".encode() + body, "sha256")
    headers = {
        "content-type": "application/json",
        "user-agent": "Attestory",  # Discord refuses a request that has none
        "webhook-id": event_id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
    try:
        with closing(create_connection(url, None, _TIMEOUT_SECONDS)) as connection:
            target = (url.path or "/") + f"?{url.query}" * bool(url.query)
            connection.request("POST", target, body, headers)
            return connection.getresponse().status
    except (OSError, HTTPException) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise Unavailable(f"{url.hostname} did not answer ({reason})") from None
