"""The `key` and `recovery key` commands: generate and rotate keys, and set the recovery key."""

from getpass import getpass
from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from attestory.admin import check_key_path_unused, generate_key
from attestory.errors import BadInput, Unauthenticated
from attestory.inputs import Key, SetRecoveryKey, read_public_key
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command, is_interactive

key, recovery, _recovery_key_group = Typer(), Typer(), Typer()
recovery.add_typer(_recovery_key_group, name="key", help="The recovery key.", no_args_is_help=True)


@key.command()
@command
def new(
    session: Session,
    file: Annotated[str, Argument(metavar="FILE")],
    no_passphrase: options.NoPassphrase = False,
) -> None:
    """Write an Ed25519 key to FILE, and its public key to FILE.pub.

    On a terminal it asks for a passphrase, since an agent with a shell can read files.
    """
    path = Path(file).expanduser()
    check_key_path_unused(path)
    created_key = _create_key(session, path, no_passphrase=no_passphrase)
    result = {"file": str(path), "public_file": f"{path}.pub", "public_key": created_key.public}
    session.print_result(
        result, f"Wrote {path} (keep it private) and {path}.pub (give it to an owner)."
    )


@key.command()
@command
def rotate(
    session: Session,
    file: Annotated[str, Argument(metavar="FILE", help="The new key; created if missing.")],
    no_passphrase: options.NoPassphrase = False,
) -> None:
    """Switch to a new key, keeping your logged mandates and votes. Use --key FILE from then on.

    If the old key is lost or stolen, have an owner run `attestory person rekey` instead.
    """
    path = Path(file).expanduser()
    if session.workspace.status().me is None:
        raise Unauthenticated("this ledger does not know your current key")
    session.unlock_key()
    if not path.exists():
        check_key_path_unused(path)
    new = load_or_create_key(session, path, no_passphrase=no_passphrase)
    session.print_recorded(session.workspace.rotate_own_key(new))
    output.print_note(
        f"Your only key in this ledger is now {path}; pass it as --key or ATTESTORY_KEY."
    )


def load_or_create_key(session: Session, path: Path, *, no_passphrase: bool) -> Key:
    if path.exists():
        return session.load_key(path)
    return _create_key(session, path, no_passphrase=no_passphrase)


def _create_key(session: Session, path: Path, *, no_passphrase: bool) -> Key:
    if session.passphrase_file and no_passphrase:
        raise BadInput("give --passphrase-file or --no-passphrase, not both")
    if session.passphrase_file:
        return generate_key(path, session.read_passphrase_file())
    while is_interactive() and not no_passphrase:
        passphrase = getpass(f"Passphrase for the new key {path} (empty for none): ")
        if not passphrase or passphrase == getpass("Repeat the passphrase: "):
            return generate_key(path, passphrase)
        output.print_note("The passphrases do not match.")
    return generate_key(path)


@_recovery_key_group.command("set")
@command
def set_recovery_key(
    session: Session, file: Annotated[str, Argument(metavar="FILE", help="Its .pub file.")]
) -> None:
    """Set the key, kept offline, that can appoint an owner. It replaces any earlier one."""
    session.print_recorded(session.workspace.submit(SetRecoveryKey(read_public_key(file))))
