"""Storage migration, node joins and recovery from database loss."""

import shutil

import pytest

from attestory.client.export import export_ledger
from attestory.errors import Unavailable, Unverified
from attestory.fixtures.scenario import Scenario, load_example
from attestory.storage.node_membership import NodeMembership
from tests.cli.conftest import cli, run  # noqa: F401
from tests.postgres.cluster import PASSWORD, execute_sql

pytest.importorskip("psycopg")

# ruff: noqa: F811


def read_export(bank, directory):
    export_ledger(bank.owner, directory)
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def run_storage_command(cli, bank, *arguments, **options):
    bank.close()
    try:
        result = cli("storage", *arguments, **options)
    finally:
        bank.open()
    assert PASSWORD not in result.out + result.err
    return result


def test_embed_and_move_preserve_bytes(cli, bank, join_node, address, tmp_path):
    second = join_node()
    second.decide(load_example("request", note="é \\ 🙂 \u2028"))
    bank.owner.verify()
    before = read_export(bank, tmp_path / "before")
    rows = execute_sql(address, "SELECT line FROM attestory_entries ORDER BY seq")
    assert b"".join(line + b"\n" for (line,) in rows) == before["entries.jsonl"]

    assert run_storage_command(cli, bank, "embed", "--json").get_column("kind") == ["embedded"]
    assert read_export(bank, tmp_path / "after") == before
    with pytest.raises(Unavailable, match="moved out"):
        second.decide(load_example("request", request_id="late"))
    assert bank.request_refund(request_id="alone", amount_cents=1).permitted

    assert run_storage_command(cli, bank, "move", address, "--json").get_column(
        "shared_entries"
    ) == [11]
    assert second.decide(load_example("request", request_id="alone")).first_receipt == 10
    assert second.verify().state == bank.owner.verify().state == "verified"


def test_key_rotation_between_moves_requires_rejoin(cli, bank, join_node, address):
    second = join_node()
    run_storage_command(cli, bank, "embed")
    bank.owner.rotate()
    run_storage_command(cli, bank, "move", address)
    with pytest.raises(Unavailable, match="join"):
        second.decide(load_example("request"))
    assert "another" in cli("storage", "join", "invitation", address, "-w", "third", code=3).err
    cli("storage", "invite", "fresh")
    cli("storage", "join", "fresh", address, "-w", "third")
    assert bank.request_refund().permitted


def test_embed_includes_unreplicated_entries(cli, bank, join_node):
    second = join_node()
    bank.close()
    assert second.decide(load_example("request", request_id="once")).permitted
    run_storage_command(cli, bank, "embed")
    assert bank.request_refund(request_id="once").first_receipt == 9


def test_join_stores_no_secret_in_workspace(cli, address, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTESTORY_DATABASE", address)
    cli("storage", "invite", "invitation")
    assert (tmp_path / "invitation").stat().st_mode & 0o077 == 0
    assert "exists" in cli("storage", "invite", "invitation", code=2).err
    join_result = cli("storage", "join", "invitation", "-w", "second")
    show_result = cli("storage", "show", "-w", "second")
    assert "in PostgreSQL" in show_result.out
    assert PASSWORD not in join_result.out + join_result.err + show_result.out
    assert not any(PASSWORD.encode() in f.read_bytes() for f in (tmp_path / "second").iterdir())
    assert "empty" in cli("storage", "join", "invitation", "-w", "second", code=2).err


@pytest.mark.parametrize(
    "invalid_address",
    [
        PASSWORD,
        f"postgresql://u:x@{PASSWORD}@127.0.0.1/d",
        f"postgres://u:{PASSWORD}/x@127.0.0.1/d",
    ],
)
def test_invalid_address_is_not_echoed(cli, bank, invalid_address):
    assert (
        "not a PostgreSQL address"
        in run_storage_command(cli, bank, "repoint", invalid_address, code=2).err
    )


def test_move_rejects_database_in_use(cli, bank, address, cluster, tmp_path):
    Scenario.bank(tmp_path / "other", tmp_path / "keys").close()
    assert "another ledger" in cli("storage", "move", address, "-w", "other", code=3).err
    assert cli("storage", "show", "-w", "other", "--json").get_column("kind") == ["embedded"]
    assert "already" in run_storage_command(cli, bank, "move", address, code=3).err
    assert "already" in run_storage_command(cli, bank, "move", cluster.create_schema(), code=3).err


@pytest.mark.parametrize(
    ("command", "step"),
    [("move", "register_node"), ("move", "opening"), ("embed", "unregister_node")],
)
def test_interrupted_move_has_at_most_one_writer_and_reruns(
    cli, bank, join_node, address, monkeypatch, command, step
):
    from attestory.storage.postgres import PostgresLog

    def raise_unavailable(*_):
        raise Unavailable("cut short")

    second, hand_to = join_node(), PostgresLog.set_owner_node
    if command == "move":
        run_storage_command(cli, bank, "embed")
    arguments = [command, address] if command == "move" else [command]
    with monkeypatch.context() as patch:
        if step == "opening":
            patch.setattr(
                PostgresLog,
                "set_owner_node",
                lambda log, k: hand_to(log, k) if k else raise_unavailable(),
            )
        else:
            patch.setattr(NodeMembership, step, raise_unavailable)
        run_storage_command(cli, bank, *arguments, code=1)
    with pytest.raises(Unavailable):
        second.decide(load_example("request"))
    run_storage_command(cli, bank, *arguments)
    assert bank.request_refund().permitted


def test_join_rejects_corrupt_or_older_database(cli, bank, invitation, address, tmp_path):
    [older] = execute_sql(address, "SELECT * FROM attestory_checkpoints")
    bank.request_refund()
    bank.close()
    execute_sql(
        address, "DELETE FROM attestory_entries WHERE seq > 8; DELETE FROM attestory_checkpoints"
    )
    execute_sql(address, "INSERT INTO attestory_checkpoints VALUES (%s, %s, %s)", older)
    shutil.rmtree(bank.directory)  # its pin remains, and is newer than the invitation
    assert "truncated" in cli("storage", "join", "invitation", address, code=5).err
    execute_sql(address, "UPDATE attestory_entries SET line = line || ' ' WHERE seq = 3")
    assert "#3" in cli("storage", "join", "invitation", address, "-w", "new", code=5).err
    assert not any((tmp_path / "new").iterdir())


def test_repoint_changes_database_address(cli, bank, relay):
    run_storage_command(cli, bank, "repoint", relay.address)
    assert bank.request_refund().permitted
    relay.disconnect_all()
    assert "is unreachable" in cli("storage", "show", code=1).out


def test_owner_adopts_detached_replica_after_database_loss(cli, bank, address, cluster):
    assert bank.request_refund(request_id="once").permitted
    assert "storage embed" in run_storage_command(cli, bank, "detach", code=3).err
    execute_sql(address, "DROP TABLE attestory_entries, attestory_checkpoints, attestory_log")
    run_storage_command(cli, bank, "embed", code=5)
    run_storage_command(cli, bank, "detach")
    with pytest.raises(Unverified, match="adopt"):
        bank.request_refund()
    bank.owner.adopt()
    run_storage_command(cli, bank, "move", cluster.create_schema())
    assert bank.request_refund(request_id="once").first_receipt == 9


def test_owner_accepts_loss_of_unreplicated_entries(cli, bank, address):
    execute_sql(address, "DROP TABLE attestory_entries, attestory_checkpoints, attestory_log")
    run_storage_command(cli, bank, "detach")
    bank.close()
    assert "adopt" in cli("recover", code=4).err
    result = cli("recover", "--accept-loss", "--reason", "a node is gone", "--json")
    assert result.get_column("outcome") == ["carried on"]
    bank.open()
    assert not bank.owner.records()
