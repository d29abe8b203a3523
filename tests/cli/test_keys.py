import shutil
import subprocess

import pytest

from attestory.authority.keys import Key
from attestory.errors import KeyLocked
from attestory_console.cli.commands import keys
from tests.conftest import require_dependency


@pytest.fixture
def encrypted_key(cli, bank, tmp_path):
    """An owner's key from ssh-keygen, with the passphrase `open sesame`."""
    require_dependency(shutil.which("ssh-keygen"), "OpenSSH")
    keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", "open sesame", "-f", "locked"]
    subprocess.run(keygen, check=True)
    cli("person", "add", "dana", "--public-key", "locked.pub", "--role", "owner")
    return tmp_path / "locked"


def test_encrypted_key_needs_passphrase_only_to_sign(cli, encrypted_key):
    assert cli("whoami", "--key", encrypted_key, "--json").get_column("name") == ["dana"]
    add = ["agent", "add", "bot", "--key", encrypted_key]
    assert "needs its passphrase" in cli(*add, code=2).err
    assert "wrong passphrase" in cli(*add, "--passphrase-file", "-", stdin="no", code=2).err
    cli(*add, "--passphrase-file", "-", stdin="open sesame\r\n")


def test_ssh_agent_signs_for_encrypted_or_public_key(cli, encrypted_key, monkeypatch, tmp_path):
    monkeypatch.setenv("SSH_AUTH_SOCK", "agent.sock")  # relative, as a socket's path must be short
    askpass = tmp_path / "askpass"
    askpass.write_text("#!/bin/sh\necho open sesame\n")
    askpass.chmod(0o700)
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    with subprocess.Popen(["ssh-agent", "-D", "-a", "agent.sock"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            assert "ssh-agent lacks" in cli("agent", "add", "a", "--key", "locked.pub", code=2).err
            subprocess.run(["ssh-add", "-q", encrypted_key], check=True, stdin=subprocess.DEVNULL)
            cli("agent", "add", "a", "--key", encrypted_key)
            cli("agent", "add", "b", "--key", "locked.pub")
        finally:
            agent.terminate()
    cli("verify", "--no-views")


def test_key_new_is_private_and_never_overwrites(run, tmp_path):
    run("key", "new", "mine")
    assert (tmp_path / "mine").stat().st_mode & 0o077 == 0
    assert "mine already exists" in run("key", "new", "mine", code=2).err
    (tmp_path / "mine").unlink()
    assert "mine.pub already exists" in run("key", "new", "mine", code=2).err


def test_recovery_key_can_only_appoint_owner(cli, bank):
    cli("key", "new", "spare")
    cli("recovery", "key", "set", "spare.pub")
    cli("agent", "add", "bot", "--key", "spare", code=3)
    new_key = bank.get_key("replacement")
    cli("person", "rekey", "h-root", "--public-key", f"{new_key.path}.pub", "--key", "spare")
    cli("agent", "add", "bot", code=3)
    cli("agent", "add", "bot", "--key", new_key.path)


def test_interactive_init_prompts_for_passphrase_and_recovery_key(run, home, monkeypatch, tmp_path):
    answers = iter(["one", "slip", "one", "one"])
    monkeypatch.setattr(keys, "getpass", lambda _: next(answers))
    assert (
        "passphrases do not match" in run("init", "--name", "alex", stdin="spare\n", typed=True).err
    )
    key = Key(home / "config/attestory/key")
    with pytest.raises(KeyLocked):
        key.unlock()
    key.unlock("one")
    [genesis] = run("explain", "@0", "--json").get_column("line")
    assert f'"recovery_key":"{Key(tmp_path / "spare").public}"' in genesis
