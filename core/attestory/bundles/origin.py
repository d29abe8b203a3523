"""Step 3 of bundle verification: check the bundle against external keys and checkpoints.

Only the full log shows who may rotate the ledger's key. The key rotations in a bundle are therefore
unverified claims of its creator, and never transfer trust from one key to the next.
"""

from collections.abc import Sequence

from attestory.bundles.model import Bundle
from attestory.errors import Invalidated
from attestory.ledger.checkpoint import Checkpoint, LogKey
from attestory.ledger.checkpoint_coverage import parse_if_signed
from attestory.ledger.merkle_tree import check_consistency
from attestory.ledger.trust import EXIT_CODES, Evidence, Finding, parse_checkpoint_size
from attestory.state.fold import State
from attestory.verification.verifier import build_key_history


def get_worst_finding(findings: Sequence[Finding]) -> Finding:
    return max(findings, key=lambda finding: EXIT_CODES[finding.state])


class OriginVerifier:
    def __init__(self, bundle: Bundle, checkpoint: Checkpoint, state: State) -> None:
        self._bundle, self._checkpoint, self._losses = bundle, checkpoint, state.losses
        self._keys = [key for _, key in build_key_history(state).activations]
        self._key = self._keys[-1]

    def verify_origin(self, evidence: Sequence[Evidence], log_keys: Sequence[str]) -> Finding:
        """Return `verified` only if every item of `evidence` and `log_keys` confirms the bundle."""
        findings = [self._check_key(LogKey.parse(key)) for key in log_keys]
        findings += map(self._check_evidence, evidence)
        if not findings:
            return Finding("unverified", "no external checkpoint or key confirms this bundle")
        state = get_worst_finding(findings).state
        return Finding(
            state, "; ".join(finding.summary for finding in findings if finding.state == state)
        )

    def _check_key(self, log_key: LogKey) -> Finding:
        if log_key == self._key:
            return Finding("verified", "the provided key signed its checkpoint")
        if log_key in self._keys:
            return Finding("unverified", "the provided key is an earlier one; use the current key")
        if log_key.name == self._key.name:
            hint = "the provided key may be a later one; use the key from when it was created"
            return Finding("unverified", f"it is signed by another key, but {hint}")
        return Finding("invalidated", "replaced: it is signed by another key than the one given")

    def _check_evidence(self, evidence: Evidence) -> Finding:
        """Check an anchor's checkpoints. One match suffices unless another conflicts with it."""
        if not evidence.notes:
            return Finding(
                "unverified", f"{evidence.source} could not be read: {evidence.unreached}"
            )
        signers = {
            note: self._find_signer(note) for note in evidence.notes if not self._is_lost(note)
        }
        findings = [
            self._check_checkpoint(note, key, evidence.source) for note, key in signers.items()
        ]
        if findings and get_worst_finding(findings).state == "invalidated":
            return get_worst_finding(findings)
        if signers.keys() != {*evidence.notes}:
            return Finding("unverified", f"{evidence.source} covers entries that were given up")
        confirmation = next((finding for finding in findings if finding.state == "verified"), None)
        # Whoever can write to an anchor can add a checkpoint under a key of their own.
        latest = {signers[note]: note for note in sorted(signers, key=parse_checkpoint_size)}
        other_key_notes = (note for key, note in latest.items() if key != self._key)
        if confirmation and any(
            self._get_consistency_proof(parse_checkpoint_size(note)) is None
            for note in other_key_notes
        ):
            reason = f"{evidence.source} also holds checkpoints under another key"
            return Finding("unverified", f"{reason}, and the bundle has no consistency proof")
        return confirmation or findings[0]

    def _find_signer(self, note: str) -> LogKey | None:
        return next((key for key in self._keys if parse_if_signed(key, note)), None)

    def _is_lost(self, note: str) -> bool:
        other = Checkpoint.parse_unchecked(note)
        return other.origin != self._checkpoint.origin and any(
            other.size > loss.seq and loss.covers_checkpoint(other) for loss in self._losses
        )

    def _get_consistency_proof(self, size: int) -> list[bytes] | None:
        return [] if size == self._checkpoint.size else self._bundle.manifest.extends.get(size)

    def _check_checkpoint(self, note: str, signer: LogKey | None, source: str) -> Finding:
        checkpoint, other = self._checkpoint, Checkpoint.parse_unchecked(note)
        is_later = (
            other.size > checkpoint.size and other.origin == checkpoint.origin
        )  # maybe under a later key
        if signer is None and not is_later:
            return Finding("invalidated", f"replaced: {source} is of another ledger or key")
        if (proof := self._get_consistency_proof(other.size)) is None:
            sizes = f"{source} covers {other.size:,} entries and the bundle's {checkpoint.size:,}"
            return Finding("unverified", f"{sizes}, and the bundle has no consistency proof")
        try:
            check_consistency(other.size, other.root, checkpoint.size, checkpoint.root, proof)
        except Invalidated:
            return Finding("invalidated", f"forked: these entries are not the ones in {source}")
        if self._bundle.proofs[-1].seq < other.size:
            return Finding("verified", f"{source} covers every entry")
        if signer == self._key:
            return Finding("verified", f"it extends {source}, whose key signed the later entries")
        return Finding(
            "unverified", f"the ledger's key has changed since {source}; use a later checkpoint"
        )
