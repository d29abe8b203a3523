"""Operations for a shared workspace: caller identity, JWT issuers and the webhook."""

import secrets

from msgspec import Struct

from attestory.authority.integration_settings import SetWebhook
from attestory.authority.state import Issuer, Person
from attestory.authority.statement import Envelope
from attestory.errors import BadInput, NotFound, Unavailable
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.operations.statements import Recorded, commit_statement, verify_envelope
from attestory.operations.webhook import Webhook, WebhookStore, deliver_event
from attestory.operations.webhook_formats import WebhookEvent
from attestory.state.snapshot import TrustStatus
from attestory.urls import parse_url


class AgentIdentity(Struct, frozen=True):
    id: str
    tenant: str
    grants: tuple[str, ...]


class Identity(Struct, frozen=True):
    person: Person | None
    agent: AgentIdentity | None
    trust: TrustStatus


class WebhookStatus(Struct, frozen=True):
    host: str | None
    failure: str | None
    """Why the last delivery failed, if it did."""


@operation("whoami", Access.MEMBER)
def get_identity(call: CallContext) -> Identity:
    """Return the person and the agent that the caller's key and token identify."""
    head, key = call.engine.snapshot, call.credential.key
    agent = call.find_agent(head.state)
    agent_identity = AgentIdentity(agent.id, agent.tenant, agent.grants) if agent else None
    return Identity(head.state.find_person_by_key(key) if key else None, agent_identity, head.trust)


@operation("issuers", Access.READER_OF_ALL)
def list_issuers(call: CallContext, as_of: str | None = None) -> list[Issuer]:
    """List the registered JWT issuers."""
    return call.create_read_context(as_of).state.issuers.values()


@operation("set_webhook", Access.SIGNATURE)
def set_webhook(call: CallContext, envelope: Envelope, webhook: Webhook | None = None) -> Recorded:
    """Set the `webhook`, or omit it to turn it off.

    The logged statement has only its host and digest.
    """
    signed, engine = verify_envelope(call, envelope), call.engine
    if signed.parsed.act != (webhook.to_act() if webhook else SetWebhook()):
        raise BadInput("the statement does not match this webhook")
    recorded = commit_statement(call, signed)

    def store_settings() -> None:
        # A repeated statement must not bring back settings that a later one replaced.
        subject = SetWebhook().get_subject()
        if next(engine.snapshot.state.last_statements.iter_change_seqs(subject)) == recorded.seq:
            WebhookStore(engine.key_store.directory).save_webhook(webhook, recorded.seq)

    engine.run_between_commits(store_settings).result()
    return recorded


@operation("webhook", Access.READER_OF_ALL)
def get_webhook_status(call: CallContext) -> WebhookStatus:
    """Return the webhook's host, and the error of its last delivery if that failed."""
    settings = WebhookStore(call.engine.key_store.directory)
    if configured := settings.load_webhook():
        return WebhookStatus(parse_url(configured.url).hostname, settings.load_progress().failure)
    return WebhookStatus(None, None)


@operation("try_webhook", Access.OPERATOR)
def send_test_event(call: CallContext) -> None:
    """Send the webhook a `test` event now."""
    configured = WebhookStore(call.engine.key_store.directory).load_webhook()
    if configured is None:
        raise NotFound("there is no webhook; set one with `attestory webhook set URL`")
    event = WebhookEvent(
        "test", "Attestory can reach you.", {"ledger": call.engine.snapshot.state.first_entry}
    )
    if (status := deliver_event(configured, f"msg_{secrets.token_hex(16)}", event)) // 100 != 2:
        raise Unavailable(f"the receiver answered {status}")
