"""Errors and warnings for common mistakes during initial setup."""

import json
import subprocess

import pytest

from tests.memory.helpers import SALES, make_batch, make_note


@pytest.fixture
def server_url(run):
    """The URL of a new workspace's server, with no TLS."""
    run("init", "--name", "alex", "-w", ".attestory")
    command = ["attestory", "serve", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        yield json.loads(server.stdout.readline())["url"]
        server.terminate()


def test_records_set_warns_of_tenant_without_agent(cli):
    result = cli("records", "set", "-", "--type", "case", stdin="case_id,state\nc1,open\n")
    assert "no agent is in the tenant default" in result.err
    assert not cli("records", "set", "-", "--type", "case", stdin="id,tenant\nc1,bank-a\n").err


def test_ingest_warns_of_tenant_without_agent(cli, monkeypatch):
    monkeypatch.delenv("ATTESTORY_TOKEN")
    cli("schema", "set", SALES / "schema.yaml")
    text = json.dumps(make_batch(companies=["Globex"]))
    assert "tenant bank-b" in cli("ingest", "-", "--tenant", "bank-b", stdin=text).err
    assert not cli("ingest", "-", "--tenant", "bank-a", stdin=text).err


def test_ingest_without_schema_suggests_schema_set(cli, monkeypatch):
    monkeypatch.delenv("ATTESTORY_TOKEN")
    output_text = cli("ingest", "-", stdin=json.dumps(make_batch(make_note("n"))), code=3).out
    assert "`schema set FILE`" in output_text and "nothing would be written" in output_text


def test_approve_with_request_id_suggests_queue_command(cli, bank):
    hold = bank.request_refund(request_id="big", amount_cents=46000).hold
    assert "`attestory queue big`" in cli("approve", "big", "--reason", "ok", code=2).err
    assert cli("queue", "big", "--json").get_column("id") == [hold]
    assert ["tenant", "bank-a"] in map(str.split, cli("queue", hold).out.splitlines())


def test_recover_reports_stopping_foreground_server(run, server_url):
    assert "Start it again" in run("recover").err
    run("status")
    assert "Start it again" not in run("recover").err


def test_connect_without_tls_and_remote_stop_is_rejected(
    run, server_url, monkeypatch, tmp_path_factory
):
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert f"use {server_url}" in run("connect", server_url.removeprefix("http://"), code=1).err
    run("connect", server_url)
    assert "the server's machine" in run("stop", code=3).err
