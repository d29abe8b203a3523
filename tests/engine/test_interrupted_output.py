"""A command that was interrupted while it wrote files succeeds when it is run again."""

import pytest

from attestory.admin import recovery
from attestory.errors import BadInput, Conflict
from attestory.storage.export import EXPORT_FILES
from attestory.storage.output_files import stage_directory, stage_file
from attestory.verification.verifier import verify_export
from tests.engine.helpers import run_until_killed

MAIN = "from attestory_console.cli import main; main(sys.argv[1:])"
EXPORTED = ["checkpoint", "entries.jsonl", "landmarks.json", "log.vkey"]


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize(
    ("command", "target", "call_number"),
    [
        ("backup", "pathlib:Path.write_text", 2),
        ("backup", "attestory.verification.verifier.verify_export", 1),
        ("backup", "pathlib:Path.rename", 7),
        ("backup", "pathlib:Path.rmdir", 2),
        ("export", "pathlib:Path.rename", 3),
    ],
)
def test_killed_export_runs_again(cli, tmp_path, command, target, call_number):
    directory = tmp_path / "output"
    run_until_killed(target, call_number, MAIN, command, directory)
    cli(command, directory)
    assert list_names(directory) == EXPORTED
    assert verify_export(directory).integrity.state == "verified"
    assert "not an empty directory" in cli(command, directory, code=2).err


def test_backup_interrupted_during_verification_leaves_no_files(cli, tmp_path, monkeypatch):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("attestory.admin.backup.verify_export", raise_interrupt)
        cli("backup", "output", code=130)
    assert list_names(tmp_path / "output") == []
    cli("backup", "output")


def test_killed_bundle_runs_again(cli, tmp_path):
    arguments = ("bundle", "type:policy", "--out", tmp_path / "bundle")
    run_until_killed("pathlib:Path.rename", 3, MAIN, *arguments)
    cli(*arguments)
    assert "bundle.json" in list_names(tmp_path / "bundle")


def test_graph_export_replaces_partial_file(cli, tmp_path):
    (tmp_path / "graph.nq.partial").write_text("x" * 1_000_000)
    cli("graph", "export", "graph.nq")
    assert (tmp_path / "graph.nq").read_text().endswith(" .\n")
    assert not (tmp_path / "graph.nq.partial").exists()


@pytest.mark.parametrize("target", ["_back_up_files", "verify_directory"])
def test_killed_restore_runs_again(bank, tmp_path, target):
    backup, directory = str(tmp_path / "backup"), tmp_path / "restored"
    bank.owner.export(backup)
    code = "owner.restore_ledger(*sys.argv[1:])"
    run_until_killed(f"attestory.admin.recovery.{target}", 1, code, backup, directory)
    assert recovery.restore_ledger(backup, directory).entries == 9
    assert list_names(directory) == [".gitignore", "ledger.duckdb"]
    with pytest.raises(BadInput, match="already contains a ledger"):
        recovery.restore_ledger(backup, directory)


def test_killed_init_runs_again(run, tmp_path):
    arguments = ("init", "--name", "alex", "-w", tmp_path / "new")
    run_until_killed("attestory.storage.duckdb_log:LogStore.flush_wal", 2, MAIN, *arguments)
    run(*arguments)
    run("verify", "-w", tmp_path / "new")


@pytest.mark.parametrize("names", [["checkpoint"], ["entries.jsonl.partial", "notes.txt"]])
def test_directory_with_other_files_is_not_overwritten(bank, tmp_path, names):
    (directory := tmp_path / "output").mkdir()
    for name in names:
        (directory / name).touch()
    with pytest.raises(BadInput, match="not an empty directory"):
        bank.owner.export(directory)
    assert list_names(directory) == names


def test_output_in_progress_is_not_taken_for_interrupted(bank, tmp_path):
    with stage_directory(tmp_path / "output", EXPORT_FILES), pytest.raises(Conflict):
        bank.owner.export(tmp_path / "output")
    with stage_file(tmp_path / "file"), pytest.raises(Conflict), stage_file(tmp_path / "file"):
        pass
