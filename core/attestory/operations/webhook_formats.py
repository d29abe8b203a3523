"""The body of a webhook event, in the format that its receiver accepts."""

import re
from typing import Any, Literal

from msgspec import Struct

WebhookFormat = Literal["json", "teams", "google-chat", "discord"]

# Paths, unlike hosts, are the same in every region and government cloud, and behind a proxy.
_PATH_PATTERNS: dict[WebhookFormat, str] = {
    "teams": r"/webhookb2/|/workflows/[^/]+/triggers/manual/paths/invoke/?$",
    "google-chat": r"/v1/spaces/[^/]+/messages/?$",
    "discord": r"/api(/v\d+)?/webhooks/\d{17,20}/[\w-]+/?$",
}


class WebhookEvent(Struct, frozen=True):
    type: str
    text: str
    """For chat tools, which read it as markup. It contains no user- or agent-supplied text."""
    data: dict[str, Any]


def detect_format(url_path: str) -> WebhookFormat:
    """Slack, Mattermost and Rocket.Chat take `json`: they show `text` and ignore the rest."""
    matches = (name for name, pattern in _PATH_PATTERNS.items() if re.search(pattern, url_path))
    return next(matches, "json")


def format_event(event: WebhookEvent, body_format: WebhookFormat) -> WebhookEvent | dict[str, Any]:
    match body_format:
        case "json":
            return event
        case "google-chat":  # it refuses any field that it does not know
            return {"text": event.text}
        case "discord":
            return {"content": event.text, "allowed_mentions": {"parse": []}}
        case "teams":
            card = {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": [{"type": "TextBlock", "text": event.text, "wrap": True}],
            }
            attachment = {
                "contentType": "application/vnd.microsoft.card.adaptive",
                "contentUrl": None,
                "content": card,
            }
            # A user-defined flow has the same kind of URL, and may read the other fields.
            fields = {"event": event.type, "text": event.text, "data": event.data}
            return {"type": "message", "attachments": [attachment], **fields}
