"""Read verifier keys, and fetch an anchor's latest checkpoint without a workspace."""

from collections.abc import Callable

from attestory.anchors.addresses import fetch_evidence, get_anchor_type, normalize_address
from attestory.anchors.witness_client import WitnessClient, parse_witness_key
from attestory.errors import BadInput, NotFound
from attestory.ledger.checkpoint import LogKey
from attestory.parsing.input_files import prefix_errors, read_text


def read_verifier_key(key_or_path: str, parse_key: Callable[[str], LogKey] = LogKey.parse) -> str:
    """Return a verifier key, given the key itself or the path of a file that contains it."""
    try:
        return str(parse_key(key_or_path))
    except BadInput:
        text = read_text(key_or_path)
    with prefix_errors(key_or_path):
        return str(parse_key(text))


def read_witness_key(key_or_path: str) -> str:
    return read_verifier_key(key_or_path, parse_witness_key)


def fetch_checkpoint(address: str, witness_key: str | None, log_key: str | None) -> str:
    """Return the latest signed note at `address`. Each key is a verifier key or its file's path."""
    origin = LogKey.parse(read_verifier_key(log_key)).name if log_key else None
    if get_anchor_type(address) != "witness":
        latest = fetch_evidence(address).latest_by_origin
        if origin is None and len(latest) > 1:
            raise BadInput(f"the anchor has {' and '.join(latest)}; choose one with --log-key")
        note = latest.get(origin or next(iter(latest)))
    elif witness_key and origin:
        note = WitnessClient(
            normalize_address(address),
            parse_witness_key(read_witness_key(witness_key)),
        ).fetch_latest_checkpoint(origin)
    else:
        raise BadInput("for a witness, give --witness-key and --log-key")
    if note is None:
        raise NotFound(f"{address} has no checkpoint of {origin}")
    return note
