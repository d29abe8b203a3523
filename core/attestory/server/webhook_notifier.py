"""Send new holds, integrity alarms and issuer alerts to the webhook.

The notifier runs on a separate thread and only reads the ledger, so a receiver cannot delay a
decision.
"""

import logging
from typing import Any

import msgspec
from msgspec.structs import replace

from attestory.engine.background_tasks import TaskKind
from attestory.engine.engine import Engine
from attestory.errors import AttestoryError, Unavailable
from attestory.operations.issuer_alerts import IssuerAlerts
from attestory.operations.webhook import DeliveryProgress, Webhook, WebhookStore, deliver_event
from attestory.operations.webhook_formats import WebhookEvent
from attestory.paths import compute_short_digest
from attestory.queries.review_queue import get_hold_status
from attestory.review.holds import Hold

POLL_INTERVAL_SECONDS, FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 0.2, 1.0, 60.0

log = logging.getLogger("attestory")


def _build_hold_event(ledger_id: str, hold: Hold) -> WebhookEvent:
    rules = [requirement.rule for requirement in hold.needs]
    data = {"ledger": ledger_id, "hold": hold.id, "kind": hold.kind, "tenant": hold.tenant}
    data |= {"agent_id": hold.agent_id, "rules": rules, "expires_at": hold.expires_at}
    return WebhookEvent(
        "hold.opened", f"Hold {hold.id} waits for review: attestory queue {hold.id}", data
    )


def _deliver_pending_events(
    engine: Engine, store: WebhookStore, webhook: Webhook, scanned_size: int
) -> int:
    """Deliver the undelivered events, and return the number of ledger entries scanned."""
    head, progress = engine.snapshot, store.load_progress()
    if head.report is None:
        return scanned_size
    ledger_id = head.state.first_entry

    def send_event(event_key: str, event: WebhookEvent, **changes: Any) -> DeliveryProgress:
        status = deliver_event(
            webhook, f"msg_{compute_short_digest(f'{ledger_id} {event_key}')}", event
        )
        failure = None if status // 100 == 2 else f"the receiver answered {status}"
        if failure and status not in (400, 410, 413, 422):  # a retry of these cannot succeed
            raise Unavailable(failure)
        store.save_progress(new_progress := replace(progress, failure=failure, **changes))
        return new_progress

    faults = head.report.faults if head.report.state == "invalidated" else []
    alarm = "; ".join(f"{f.aspect} #{f.seq}: {f.problem}" for f in faults[:5]) or None
    if alarm and alarm != progress.alarm:
        text = "The ledger failed its integrity check: attestory verify"
        event = WebhookEvent("integrity.alarm", text, {"ledger": ledger_id, "problem": alarm})
        progress = send_event(f"{alarm} {head.size}", event, alarm=alarm)
    elif progress.alarm and not alarm and head.report.views.state == "verified":
        store.save_progress(progress := replace(progress, alarm=None))
    if head.trust != "verified":
        return scanned_size
    for issuer in head.state.issuers.values():
        alert_time = IssuerAlerts(engine.key_store.directory).read_alert_time(issuer)
        if alert_time and alert_time != progress.issuer_alerts.get(issuer.name):
            text = "An issuer of JWTs may have rotated its keys: attestory issuer list"
            event = WebhookEvent(
                "issuer.unknown_key", text, {"ledger": ledger_id, "issuer": issuer.name}
            )
            alert_times = progress.issuer_alerts | {issuer.name: alert_time}
            progress = send_event(f"{issuer.name} {alert_time}", event, issuer_alerts=alert_times)
    if progress.next > head.size:  # restored from a backup, and any open hold may be newer
        store.save_progress(progress := replace(progress, next=0))
        scanned_size = 0
    for seq in range(max(progress.next, scanned_size), head.size):
        hold = head.state.holds.get(seq)
        if (
            hold
            and hold.needs
            and get_hold_status(head.state, hold, engine.get_current_time())[0] == "open"
        ):
            if engine.stopping.is_set() or store.load_webhook() != webhook:
                return seq
            progress = send_event(
                head.tree.get_leaf(seq).hex(), _build_hold_event(ledger_id, hold), next=seq + 1
            )
    return head.size


def start_webhook_notifier(engine: Engine) -> None:
    store, delay, scanned_size = WebhookStore(engine.key_store.directory), POLL_INTERVAL_SECONDS, 0

    def poll_events() -> float:
        nonlocal delay, scanned_size
        try:
            if webhook := store.load_webhook():
                scanned_size = min(
                    _deliver_pending_events(engine, store, webhook, scanned_size),
                    engine.snapshot.size,
                )
            delay = POLL_INTERVAL_SECONDS
        except (AttestoryError, OSError, msgspec.DecodeError) as error:
            log.warning("webhook delivery failed: %s", error)
            delay = min(max(2 * delay, FIRST_RETRY_SECONDS), MAX_RETRY_SECONDS)
            _save_failure(store, str(error))
        return delay

    engine.tasks.start_polling(TaskKind.WEBHOOK, poll_events, POLL_INTERVAL_SECONDS)


def _save_failure(store: WebhookStore, failure: str) -> None:
    try:
        store.save_progress(replace(store.load_progress(), failure=failure))
    except OSError, msgspec.DecodeError:
        log.exception("cannot save the webhook's progress")
