"""The hook checks a remote server's certificate and pins like any other client."""

import shutil

import pytest

from attestory.client.pin_store import ServerPinStore
from attestory.server import app
from tests.integrations.test_hook import READ, get_denial_message, is_silent_permit
from tests.server.loopback_server import LoopbackServer, create_certificate


@pytest.fixture
def http_server(team):
    with LoopbackServer(team) as http_server:
        yield http_server


def test_untrusted_certificate_denies(team, tmp_path, monkeypatch):
    files = create_certificate(tmp_path)
    with LoopbackServer(team, certificate=files[0], key=files[1]) as http_server:
        assert "is not trusted" in get_denial_message(
            team.run_hook(team.make_event(*READ), "-w", http_server.url)
        )
        shutil.copy(files[0], ServerPinStore.from_url(http_server.url).ca_file)
        monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        process = team.run_hook(team.make_event(*READ), "-w", http_server.url)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "ssl" in imported
    assert not imported & {"attestory.operations", "attestory.workspace", "msgspec"}


def test_call_is_held_approved_and_logged(team, http_server):
    push = team.make_event("Bash", {"command": "git push"})
    assert "PUBLISHES" in get_denial_message(
        team.run_hook(push, "-w", http_server.url, "--wait", "0.1")
    )
    team.owner.approve(team.wait_for_hold(), "fine")
    for event in (push, push | {"hook_event_name": "PostToolUse"}):
        assert is_silent_permit(team.run_hook(event, "-w", http_server.url))
    assert [
        checkpoint.size
        for checkpoint in ServerPinStore.from_url(http_server.url).list_checkpoints()
    ] == [team.owner.status().size]


@pytest.mark.parametrize("problem", ["truncated", "forked", "replaced"])
def test_pin_mismatch_denies_permanently(team, http_server, problem):
    pins, status = ServerPinStore.from_url(http_server.url), team.owner.status()
    pins.pin_ledger("0" * 64 if problem == "replaced" else status.ledger)
    size = status.size + 9 if problem == "truncated" else 2
    (pins.directory / "seen" / f"{size}-{'0' * 64}").touch()
    assert problem in get_denial_message(
        team.run_hook(team.make_event(*READ), "-w", http_server.url)
    )
    size = team.owner.status().size
    assert problem in get_denial_message(
        team.run_hook(team.make_event(*READ), "-w", http_server.url)
    )
    assert team.owner.status().size == size


def test_permit_without_proof_denies(team, http_server, monkeypatch):
    monkeypatch.setattr(app, "_build_consistency_headers", lambda *_: [])
    assert "did not prove" in get_denial_message(
        team.run_hook(team.make_event(*READ), "-w", http_server.url)
    )
