"""Remote clients: connecting, running commands and detecting server rollback."""

import json
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from jwt.algorithms import OKPAlgorithm

from attestory import Workspace
from attestory.client.discovery import stop_server
from attestory.errors import Invalidated, Unavailable
from attestory.fixtures.scenario import REFUND_AGENT, Scenario, load_example
from attestory.operations import execution
from attestory.paths import get_key_store_directory, get_socket_path
from attestory.server import app
from tests.cli.conftest import run  # noqa: F401
from tests.server.loopback_server import LoopbackServer, create_certificate


def make_request(name, **changes):
    return load_example("request", **{"request_id": str(name), "amount_cents": 1} | changes)


def test_connect_over_tls_with_owner_command(run, bank, tmp_path, monkeypatch):  # noqa: F811
    cert, key = create_certificate(tmp_path)
    hold = bank.request_refund(amount_cents=46_000).hold
    with LoopbackServer(bank, certificate=cert, key=key) as http_server:
        assert "--ca" in run("connect", http_server.url, code=1).err
        run("connect", http_server.url, "--ca", cert, "--ledger", "0" * 64, code=5)
        [joined] = run("connect", http_server.url, "--ca", cert, "--name", "h-jo", "--json").objects
        assert joined["ledger"] == bank.owner.status().ledger
        run("queue", code=3)
        run(*shlex.split(joined["owner_command"])[1:], "--key", bank.get_key("h-root").path)
        assert run("whoami", "--json").objects[0]["workspace"] == http_server.url
        assert run("queue", "--json").get_column("id") == [hold]
        assert run("approve", hold, "--reason", "ok", "--json").get_column("state") == ["approved"]
        assert run("verify", "--json").get_column("state") == ["verified"]
        for command in (["status"], ["log"], ["explain", f"@{hold}"], ["export", "out"]):
            run(*command)
        for command in (["stop"], ["serve"], ["init", "--name", "x"]):
            assert "server's machine" in run(*command, "-w", http_server.url, code=3).err
        monkeypatch.setenv("ATTESTORY_TOKEN", bank.tokens[REFUND_AGENT])
        monkeypatch.setenv("ATTESTORY_KEY", str(bank.get_key("stranger").path))
        assert run("whoami", "--json").objects[0]["agent"]["id"] == REFUND_AGENT
        run("gaps", "known")
        run("connect", http_server.url, "--forget")
        run("status", code=2)


@pytest.mark.parametrize(("new_entry_count", "problem"), [(0, "truncated"), (5, "forked")])
def test_server_rollback_raises_persistent_alarm(bank, tmp_path, new_entry_count, problem):
    snapshots = {
        bank.directory: tmp_path / "old",
        get_key_store_directory(bank.directory): tmp_path / "old-pin",
    }

    def copy_while_closed(copies):
        bank.close()
        for source, target in copies:
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target)
        bank.open()

    copy_while_closed(snapshots.items())
    with LoopbackServer(bank) as http_server:
        assert all(
            v.permitted
            for v in http_server.connect_as_agent().decide_all(map(make_request, range(3)))
        )
    copy_while_closed((copy, original) for original, copy in snapshots.items())
    for _ in range(new_entry_count):
        bank.request_refund(amount_cents=2)
    assert bank.owner.verify().state == "verified"
    with LoopbackServer(bank, http_server.address) as http_server:
        with pytest.raises(Invalidated, match=problem):
            http_server.connect_as_agent().decide(make_request("again"))
        kim = http_server.connect_as_person("h-kim")
        assert (kim.status().trust, kim.verify().state) == ("invalidated", "invalidated")
        with pytest.raises(Invalidated):
            kim.timeline()
        kim.export(tmp_path / "evidence")
    assert Workspace.open(tmp_path / "evidence").verify().state == "invalidated"


def test_other_ledger_at_same_address_raises_alarm(bank, tmp_path):
    with LoopbackServer(bank) as http_server:
        agent = Workspace.open(http_server.url, token=bank.tokens[REFUND_AGENT])
        assert agent.decide(make_request(1)).permitted
    with (
        agent,
        Scenario.bank(tmp_path / "other", bank.key_directory) as other,
        LoopbackServer(other, http_server.address) as http_server,
    ):
        with pytest.raises(Invalidated, match="replaced"):
            agent.decide(make_request(2))
        assert http_server.connect_as_person("h-kim").verify().state == "invalidated"


def test_response_without_proof_is_rejected(http_server, monkeypatch):
    monkeypatch.setattr(app, "_build_consistency_headers", lambda head, seen: [])
    kim, agent = http_server.connect_as_person("h-kim"), http_server.connect_as_agent()
    for call in (kim.status, kim.verify, kim.timeline, lambda: agent.decide(make_request(1))):
        with pytest.raises(Unavailable, match="did not prove"):
            call()


def test_concurrent_clients_share_pin_without_alarm(http_server):
    agents = [http_server.connect_as_agent(), http_server.connect_as_agent()]
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda n: agents[n % 2].decide(make_request(n)).permitted, range(60)))
    size = http_server.connect_as_person("h-kim").status().size
    assert [seen.size for seen in agents[0].transport.pins.list_checkpoints()] == [size]


def test_client_reconnects_after_restart(bank):
    with LoopbackServer(bank) as http_server:
        agent = Workspace.open(http_server.url, token=bank.tokens[REFUND_AGENT])
        assert agent.decide(make_request(1)).permitted
    with LoopbackServer(bank, http_server.address), agent:
        assert agent.decide(make_request(2)).permitted


def test_background_server_of_other_version_is_replaced_once(bank, monkeypatch):
    bank.close()

    def get_start_time(workspace):
        workspace.status()
        return get_socket_path(bank.directory).stat().st_ctime_ns

    try:
        with Workspace.open(bank.directory) as old:
            first = get_start_time(old)
        monkeypatch.setattr(execution, "__version__", "99")
        with Workspace.open(bank.directory) as new:
            assert first != get_start_time(new) == get_start_time(new)
    finally:
        stop_server(bank.directory)


def test_owner_manages_issuers_and_webhook_remotely(run, bank, http_server, monkeypatch):  # noqa: F811
    monkeypatch.setenv("ATTESTORY_WORKSPACE", http_server.url)
    monkeypatch.setenv("ATTESTORY_KEY", str(bank.get_key("h-root").path))
    bearer = run("whoami", "--bearer").out.strip()
    assert http_server.send_http("/v1/whoami", {}, bearer)[1]["person"]["name"] == "h-root"
    jwk = OKPAlgorithm.to_jwk(Ed25519PrivateKey.generate().public_key())
    issuer_command = ("issuer", "set", "ci", "--keys", "-", "--audience", "gate", "--agent", "ci:*")
    assert "iss" in run(*issuer_command, stdin=jwk, code=2).err
    assert "not a JWK set" in run(*issuer_command, stdin="[]", code=2).err
    run(*issuer_command, "--iss", "https://id.example", stdin=jwk)
    assert "https://id.example" in run("issuer", "list").out
    run("issuer", "remove", "ci")
    assert run("issuer", "list", "--json").objects == []
    assert run("webhook", "set", "-", stdin=f"{http_server.url}/none\n").out.startswith("whsec_")
    assert "404" in run("webhook", "test", code=1).err
    assert "127.0.0.1" in run("webhook", "show").out
    run("webhook", "remove")
    for command in ("checkpoint", "questions", "replay", "validate", "person list", "prove 1"):
        run(*command.split())
    monkeypatch.setenv("ATTESTORY_TOKEN", bank.tokens[REFUND_AGENT])
    assert run("decide", "-", "--json", stdin=json.dumps(make_request(1))).get_column("reason")
    run("outcome", "1", "--status", "succeeded")
