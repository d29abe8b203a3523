"""Operations that replace the ledger's signing key: adopting a copy, and key rotation."""

from attestory.authority.ledger_config import AdoptLedger, RotateLedgerKey
from attestory.authority.state import OWNER
from attestory.authority.statement import Envelope
from attestory.errors import BadInput, Conflict, Invalidated, Unavailable
from attestory.ledger.checkpoint import LogKey
from attestory.ledger.evidence import compare_with_evidence, matches_checkpoint
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import operation
from attestory.operations.statements import (
    Recorded,
    append_statement,
    commit_statement,
    find_recorded,
    require_signer,
    verify_envelope,
)
from attestory.state.snapshot import LedgerSnapshot
lazy from attestory.anchors.external_evidence import iter_other_copy_evidence
lazy from attestory.anchors.sync import poll_anchors
lazy from attestory.engine.writer import Writer


@operation("adoption", Access.LOCAL)
def prepare_adoption(call: CallContext) -> AdoptLedger:
    """Generate a ledger key on the server, and return the `ledger.adopt` act.

    An owner must sign the act.
    """
    head = call.engine.get_verified_snapshot()
    if error := head.get_adoption_error():
        raise error
    return AdoptLedger(head.note, _generate_ledger_key(call, head))


def _generate_ledger_key(call: CallContext, head: LedgerSnapshot) -> str:
    require_signer(call).require_role((OWNER,), None)
    assert head.state.config.log_key is not None
    return str(call.engine.key_store.create_signer(head.state.config.log_key.name).key)


def _check_key_stored(call: CallContext, act: AdoptLedger) -> None:
    if call.engine.key_store.load_signer(LogKey.parse(act.log_key)) is None:
        raise BadInput("the statement names a key that this machine does not hold")


def _check_not_truncated(call: CallContext) -> None:
    """Raise if this copy may be truncated, since adopting it would undo later revocations."""

    key_store, ledger = call.engine.key_store, call.engine.get_outline()
    unreachable = poll_anchors(key_store.anchors, lambda: ledger)
    stored = [*key_store.list_evidence(), *key_store.list_contradictions(ledger)]
    for evidence in (
        *stored,
        *iter_other_copy_evidence(key_store, ledger.first_entry),
        *unreachable,
    ):
        if evidence.unreached:
            raise Unavailable(
                f"could not read {evidence.source}, which may show that this copy is truncated: "
                f"{evidence.unreached}"
            )
        if faults := compare_with_evidence(ledger, evidence)[1]:
            raise Invalidated(
                f"this copy is not the latest ({faults[0].problem}), and what it lacks may have "
                "revoked something; run `attestory recover`"
            )


@operation("adopt", Access.LOCAL)
def adopt_ledger(call: CallContext, envelope: Envelope) -> Recorded:
    """Log the `ledger.adopt` statement in `envelope`, and pin the copy on the server."""
    signed, engine = verify_envelope(call, envelope), call.engine
    act = signed.parsed.act
    if recorded := find_recorded(call, signed):
        return recorded
    _check_not_truncated(call)

    def run_job(writer: Writer) -> int:
        if type(act) is not AdoptLedger or act.checkpoint != engine.snapshot.note:
            raise Conflict("the statement does not adopt the ledger's current checkpoint")
        _check_key_stored(call, act)
        return append_statement(writer, signed)

    return Recorded(engine.submit_adoption(run_job).result(), act.TYPE, signed.format_summary())


@operation("rotation", Access.LOCAL)
def prepare_rotation(call: CallContext) -> RotateLedgerKey:
    """Generate a ledger key on the server, and return the `ledger.rotate` act.

    An owner must sign the act.
    """
    head = call.engine.get_verified_snapshot()
    if error := head.get_write_error():
        raise error
    return RotateLedgerKey(head.note, _generate_ledger_key(call, head))


@operation("rotate", Access.LOCAL)
def rotate_ledger_key(call: CallContext, envelope: Envelope) -> Recorded:
    """Log the `ledger.rotate` statement in `envelope`. Pinning the new key destroys the old one."""
    signed = verify_envelope(call, envelope)
    act, ledger = signed.parsed.act, call.engine.get_outline()
    if not isinstance(act, RotateLedgerKey):
        raise BadInput("not a rotation")
    if recorded := find_recorded(call, signed):
        return recorded
    if not matches_checkpoint(ledger, act.checkpoint):
        raise BadInput("the statement's checkpoint is not of this ledger")
    _check_key_stored(call, act)
    if act.log_key in (str(key) for _, key in ledger.keys.activations):
        raise Conflict("the ledger has had that key")
    return commit_statement(call, signed)
