"""Run the ledger and engine tests with the log in PostgreSQL.

Excluded are tests of DuckDB file internals, which are the same for a replica, and of adoption,
which a node rejects.
"""

from contextlib import ExitStack

import pytest

from attestory.verification.tampering import tamper_with_log
from tests.engine import test_engine
from tests.postgres.cluster import execute_sql
from tests.verification import test_files, test_tampering, test_trust
from tests.verification.conftest import LedgerUnderTest, template_factory  # noqa: F401

SUITE = {
    test_tampering: [
        "test_unmodified_ledger_is_verified",
        "test_verify_reports_exact_fault_ranges",
        "test_edited_entry_leaves_completeness_verified",
        "test_truncated_ledger_integrity_is_unverified",
        "test_external_evidence_detects_changes_signed_by_ledger_key",
        "test_verify_detects_resigning_with_other_key",
        "test_verify_detects_forged_statement_signed_by_ledger_key",
        "test_statement_signed_by_owner_verifies",
    ],
    test_trust: [
        "test_invalid_reader_evidence_does_not_affect_server",
        "test_only_external_checkpoint_counts_as_anchored",
        "test_prove_verify_and_rebuild_succeed_during_appends",
        "test_proof_with_checkpoint_of_other_tree_is_rejected",
        "test_unknown_signers_are_ignored_in_any_order",
        "test_fractional_timestamp_verifies_in_other_time_zone",
        "test_entry_time_is_monotonic_when_clock_steps_back",
        "test_clock_far_behind_denies_until_corrected",
        "test_secret_is_absent_from_workspace_files",
    ],
    test_files: [
        "test_older_ledger_file_is_truncation_until_newer_is_restored",
        "test_missing_wal_is_reported_as_truncation",
    ],
    test_engine: [
        "test_queued_requests_share_next_commit",
        "test_pin_write_failure_allows_reads_and_blocks_permits",
        "test_reads_succeed_during_ledger_reopen",
        "test_close_during_view_comparison_leaves_no_wal",
        "test_close_completes_queued_jobs_and_rejects_new_ones",
        "test_large_ledger_allows_reads_while_checking",
        "test_unknown_callers_are_rate_limited_and_counted",
    ],
}
globals().update({name: getattr(module, name) for module in SUITE for name in SUITE[module]})


class PostgresSubject(LedgerUnderTest):
    """A node whose database is overwritten with a tampered copy before each `verify`."""

    def __init__(self, original, root, address, stack):
        from attestory.admin.storage_migration import move_to_postgres

        super().__init__(original, root / "node", "closed", stack)
        move_to_postgres(self.directory, address)
        execute_sql(address, "ALTER TABLE attestory_entries DROP CONSTRAINT attestory_entries_pkey")
        self._address, self.served = address, self.open()
        self.directory = LedgerUnderTest(original, root / "forged", "closed", stack).directory

    def verify(self, *evidence, log_keys=()):
        import psycopg

        with (
            tamper_with_log(self.directory) as forgery,
            psycopg.connect(self._address) as connection,
        ):
            cursor = connection.execute(
                "DELETE FROM attestory_entries; DELETE FROM attestory_checkpoints"
            )
            cursor.executemany("INSERT INTO attestory_entries VALUES (%s, 0, %s)", forgery.lines)
            checkpoint_rows = [
                (size, note.encode(), leaf) for size, note, leaf in forgery.checkpoints
            ]
            cursor.executemany(
                "INSERT INTO attestory_checkpoints VALUES (%s, %s, %s)", checkpoint_rows
            )
        return super().verify(*evidence, log_keys=log_keys)


@pytest.fixture
def subject(template_factory, tmp_path, address):  # noqa: F811
    with ExitStack() as stack:
        yield PostgresSubject(template_factory(20), tmp_path, address, stack)
