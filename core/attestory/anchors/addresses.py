"""Parse and validate anchor addresses, and open the object store at one."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from attestory.anchors.object_store import DirectoryObjectStore, ObjectStore, read_checkpoints
from attestory.errors import BadInput, Unavailable
from attestory.ledger.trust import Evidence
from attestory.storage.anchor_registry import DEFAULT_RETAIN_DAYS
lazy from attestory.anchors.git import GitObjectStore
lazy from attestory.anchors.s3 import S3ObjectStore

AnchorType = Literal["folder", "git", "s3", "witness"]


def get_anchor_type(address: str) -> AnchorType:
    if address.startswith("s3://"):
        return "s3"
    if address.startswith(("git+", "git@", "ssh://")) or address.rstrip("/").endswith(".git"):
        return "git"
    return "witness" if address.startswith(("http://", "https://")) else "folder"


def is_anchor_address(source: str) -> bool:
    """Return whether `source` is an anchor's address rather than a checkpoint file."""
    if get_anchor_type(source) == "folder":
        return Path(source, "checkpoints").is_dir()
    return not Path(source).is_file()


def get_local_path(address: str) -> Path | None:
    path = address.removeprefix("git+").removeprefix("file://")
    is_remote = re.match(
        r"[^/]*:" if get_anchor_type(address) == "git" else r"\w+://|[^/]+@[^/]+:", path
    )
    return None if is_remote else Path(path).expanduser().absolute()


def normalize_address(address: str) -> str:
    """Validate `address`, and return a form that is independent of the working directory."""
    anchor_type, path = get_anchor_type(address), get_local_path(address)
    if not address.strip() or not address.isprintable():
        raise BadInput("the anchor address is empty or contains a control character")
    if path:
        return f"git+{path}" if anchor_type == "git" else str(path)
    if anchor_type == "folder":
        raise BadInput(
            "an anchor address must be a directory, git+REMOTE, s3://BUCKET or a witness's "
            "https:// URL"
        )
    if re.search(r"https?://[^/]*@|://[^/]*:[^/]*@", address):
        raise BadInput("the anchor address is visible to readers, so it must contain no credential")
    if anchor_type == "witness" and not re.match(
        r"https://|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", address
    ):
        raise BadInput("a witness address must use https://, because its refusal stops the ledger")
    return address


def derive_anchor_name(address: str) -> str:
    path = get_local_path(address)
    name = path.name if path else urlsplit(address.removeprefix("git+")).hostname
    return name or get_anchor_type(address)


def open_object_store(address: str, retain_days: int = DEFAULT_RETAIN_DAYS) -> ObjectStore:
    address = normalize_address(address)
    match get_anchor_type(address):
        case "folder":
            return DirectoryObjectStore(Path(address))
        case "git":
            return GitObjectStore(address.removeprefix("git+"))
        case "s3":
            return S3ObjectStore(address, retain_days)
    raise BadInput(f"{address} is a witness; get its checkpoint with `attestory anchor fetch`")


def fetch_evidence(address: str) -> Evidence:
    """Fetch every checkpoint at `address`. The anchor need not be registered."""
    try:
        object_store = open_object_store(address)
        notes = read_checkpoints(object_store, object_store.list_objects())
    except (Unavailable, OSError) as error:
        raise Unavailable(f"could not read {address}: {error}") from None
    if not notes:
        raise BadInput(f"{address} contains no checkpoint")
    return Evidence.from_notes(f"the anchor at {address}", notes)
