"""Submit records from a file, and issue mandates."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import msgspec

from attestory.authority.mandates import IssueMandate, Mandate, read_mandate
from attestory.authority.statement import sign_act
from attestory.client.base import BaseClient
from attestory.errors import BadInput
from attestory.operations import ledger, statements
from attestory.operations.statements import Recorded
from attestory.parsing.input_files import Source, convert_to_type, prefix_errors
from attestory.paths import compute_short_digest, get_state_directory, write_private_file
from attestory.policy.record_files import read_records
from attestory.protocol import MAX_BODY_BYTES


def submit_records(client: BaseClient, source: Source, record_type: str | None) -> list[Recorded]:
    acts = read_records(source, record_type)
    client.require_signer()
    with prefix_errors(source):
        if len(msgspec.json.encode(acts)) > MAX_BODY_BYTES:
            raise BadInput(
                f"its records exceed {MAX_BODY_BYTES // 2**20} MiB as JSON, the limit for one "
                "commit; split the file"
            )
        for act in acts if len(acts) > 1 else ():  # a refusal here needs no rollback
            client.rehearse(act)
        return client.submit_all(acts)


def issue_mandate(client: BaseClient, mandate: Mandate | Mapping[str, Any] | Source) -> Recorded:
    act = _build_issue_act(client, mandate)
    with _prefix_errors_if_path(mandate):
        return client.submit(act)


def sign_mandate(
    client: BaseClient, mandate: Mandate | Mapping[str, Any] | Source
) -> dict[str, Any]:
    act = _build_issue_act(client, mandate)
    with _prefix_errors_if_path(mandate):
        client.rehearse(act)
    terms = client.call(statements.get_terms)
    envelope = sign_act(act, terms, client.require_signer(), submit_by=act.mandate.expires_at)
    write_private_file(get_offline_marker_path(client, act.mandate.id), act.mandate.tenant.encode())
    return {
        "statement": msgspec.json.decode(envelope.statement),
        "signature": envelope.signature,
    }


def _build_issue_act(
    client: BaseClient, source: Mandate | Mapping[str, Any] | Source
) -> IssueMandate:
    if isinstance(source, Mapping):
        source = convert_to_type(source, Mandate, "the mandate")
    mandate = source if isinstance(source, Mandate) else read_mandate(source)
    client.require_signer()
    return IssueMandate(mandate.normalize_for_issuer(client.call(statements.get_terms).signer))


def get_offline_marker_path(client: BaseClient, mandate_id: str) -> Path:
    """Return the path of the file that marks `mandate_id` as signed on this machine.

    It lets `revoke_mandate` distinguish an unlogged mandate from a mistyped id.
    """
    return (
        get_state_directory()
        / "signed"
        / compute_short_digest(f"{client.call(ledger.get_status).ledger} {mandate_id}")
    )


def _prefix_errors_if_path(source: object) -> AbstractContextManager[None]:
    return prefix_errors(source) if isinstance(source, str | Path) else nullcontext()
