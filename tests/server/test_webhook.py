import hmac
import json
import queue
import threading
from base64 import b64decode, b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import pytest

from attestory.errors import BadInput, NotAllowed
from attestory.operations.webhook import DeliveryProgress, Webhook, WebhookStore
from attestory.paths import get_key_store_directory
from attestory.server import webhook_notifier
from tests.server.loopback_server import LoopbackServer


@pytest.fixture
def receiver(monkeypatch):
    """A webhook receiver that replies to each event once the test queues a status."""
    monkeypatch.setattr(webhook_notifier, "FIRST_RETRY_SECONDS", 0)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.events.put((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response_only(server.statuses.get(timeout=60))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.events, server.statuses = queue.Queue(), queue.Queue()
        server.url = f"http://127.0.0.1:{server.server_port}/hidden-path"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_hold_event_is_signed_retried_and_nonblocking(bank, http_server, receiver):
    secret = http_server.connect_as_person("h-root").set_webhook(receiver.url)
    hold = bank.request_refund(amount_cents=46_000).hold
    first, _ = receiver.events.get(timeout=60)
    assert bank.request_refund().permitted
    receiver.statuses.put(500)
    headers, body = receiver.events.get(timeout=60)
    assert bank.owner.webhook().failure == "the receiver answered 500"
    receiver.statuses.put(204)
    signed = f"{first['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    expected = hmac.digest(b64decode(secret.removeprefix("whsec_")), signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{b64encode(expected).decode()}"
    assert (json.loads(body)["type"], json.loads(body)["data"]["hold"]) == ("hold.opened", hold)
    logged = b"".join(bank.owner.transport.engine.read_lines(range(hold + 1)).values()).decode()
    assert "webhook.set" in logged and secret[6:] not in logged and "hidden-path" not in logged


def test_first_hold_after_restore_sends_event(bank, receiver):
    bank.owner.set_webhook(receiver.url)
    bank.close()
    WebhookStore(get_key_store_directory(bank.directory)).save_progress(DeliveryProgress(next=1000))
    receiver.statuses.put(200)
    bank.open()
    hold = bank.request_refund(amount_cents=46_000).hold
    assert json.loads(receiver.events.get(timeout=30)[1])["data"]["hold"] == hold


def test_corrupt_ledger_sends_alarm(bank, receiver):
    bank.owner.set_webhook(receiver.url)
    bank.close()
    with duckdb.connect(bank.directory / "ledger.duckdb") as database:
        database.execute("DELETE FROM entries WHERE seq > 3")
    receiver.statuses.put(200)
    bank.open()
    assert json.loads(receiver.events.get(timeout=60)[1])["type"] == "integrity.alarm"
    with LoopbackServer(bank) as http_server:
        assert (http_server.send_http("/healthz")[0], http_server.send_http("/readyz")[0]) == (
            200,
            503,
        )


def test_set_webhook_needs_owner_and_https(bank, receiver):
    with pytest.raises(NotAllowed):
        bank.as_person("h-sam").set_webhook(receiver.url)
    with pytest.raises(BadInput, match="use https"):
        bank.owner.set_webhook("http://hooks.example/x")
    with pytest.raises(BadInput, match="not a URL"):
        Webhook.from_url("https://hooks..example/x").to_act()
    assert bank.owner.webhook().host is None
    bank.owner.set_webhook(receiver.url)
    receiver.statuses.put(200)
    bank.owner.try_webhook()
    assert json.loads(receiver.events.get(timeout=60)[1])["type"] == "test"
    bank.owner.remove_webhook()
    assert bank.owner.webhook().host is None


TEAMS_PATH = "/powerautomate/automations/direct/workflows/0a1b/triggers/manual/paths/invoke?sig=x"


@pytest.mark.parametrize(
    ("path", "body_format", "expected_format"),
    [
        (TEAMS_PATH, None, "teams"),
        ("/webhookb2/a@b/IncomingWebhook/c/d", None, "teams"),
        ("/v1/spaces/AAAA/messages?key=k&token=t", None, "google-chat"),
        ("/api/webhooks/123456789012345678/a-b_c", None, "discord"),
        ("/api/webhooks/123456789012345678/a-b_c/slack", None, "json"),
        ("/services/T0/B0/x", None, "json"),
        (TEAMS_PATH, "json", "json"),
        ("/relay", "google-chat", "google-chat"),
    ],
)
def test_chat_tool_gets_its_own_format(
    bank, http_server, receiver, path, body_format, expected_format
):
    http_server.connect_as_person("h-root").set_webhook(receiver.url + path, body_format)
    receiver.statuses.put(200)
    hold = bank.request_refund(amount_cents=46_000, note="@everyone <users/all>").hold
    headers, content = receiver.events.get(timeout=60)
    body, text = json.loads(content), f"Hold {hold} waits for review: attestory queue {hold}"
    assert headers["user-agent"]
    assert b"everyone" not in content
    match expected_format:
        case "teams":
            [attachment] = body["attachments"]
            assert (body["type"], body["event"]) == ("message", "hold.opened")
            assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
            assert attachment["content"]["body"][0]["text"] == text
        case "google-chat":
            assert body == {"text": text}
        case "discord":
            assert body == {"content": text, "allowed_mentions": {"parse": []}}
        case _:
            assert (body["type"], body["text"]) == ("hold.opened", text)
