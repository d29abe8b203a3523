"""Choose where people's private keys and recovery keys are written."""

from pathlib import Path

from attestory.authority.keys import generate_key, read_public_key
from attestory.errors import BadInput


def check_key_path_unused(path: Path) -> None:
    if str(path) == "-":
        raise BadInput("a private key is never printed; name a file")
    for candidate in (path, Path(f"{path}.pub")):
        if candidate.exists():
            raise BadInput(f"{candidate} already exists; choose another file")


def require_outside_workspace(directory: Path, key_path: Path) -> Path:
    if key_path.expanduser().resolve().is_relative_to(directory):
        raise BadInput(f"{key_path} is inside the workspace; keep keys elsewhere")
    return key_path.expanduser()


def load_or_create_recovery_key(directory: Path, file: str) -> tuple[str, Path | None]:
    """Return the public key in `file`, and the private key's path if it had to be generated."""
    path = require_outside_workspace(directory, Path(file))
    if path.exists() or path.suffix == ".pub" or file == "-":
        return read_public_key(path), None
    check_key_path_unused(path)
    return generate_key(path).public, path
