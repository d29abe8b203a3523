"""Administration: backup, recovery and storage migration.

The names below are its interface for front ends. Each is imported on first use.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

lazy from attestory.admin.anchor_checkpoints import fetch_checkpoint, read_witness_key
lazy from attestory.admin.backup import back_up_ledger
lazy from attestory.admin.file_verification import (
    read_trusted_checkpoint,
    resolve_verification_path,
    select_bundle_evidence,
    verify_proof_file,
)
lazy from attestory.admin.foreground_servers import (
    has_foreground_server,
    serve_witness,
    serve_workspace,
)
lazy from attestory.admin.key_files import (
    check_key_path_unused,
    load_or_create_recovery_key,
    require_outside_workspace,
)
lazy from attestory.admin.locations import (
    format_location,
    has_ledger,
    reset_demo_directory,
    resolve_local_directory,
    uses_local_server,
)
lazy from attestory.admin.node_join import join_shared_log, read_invitation, write_invitation
lazy from attestory.admin.policy_files import (
    check_policy_file,
    format_policy_yaml,
    list_policy_warnings,
)
lazy from attestory.admin.recovery import (
    LossAcceptance,
    RecoveryResult,
    recover_ledger,
    restore_ledger,
)
lazy from attestory.admin.server_pinning import open_server_pins, pin_server
lazy from attestory.admin.storage_migration import (
    StorageStatus,
    change_database_address,
    detach_replica,
    get_storage_status,
    move_to_embedded,
    move_to_postgres,
)
lazy from attestory.anchors.addresses import normalize_address
lazy from attestory.authority.keys import generate_key
lazy from attestory.bundles.files import is_bundle
lazy from attestory.bundles.verification import verify_bundle
lazy from attestory.client.discovery import (
    find_workspace_directory,
    require_local_directory,
    resolve_directory,
    stop_server,
)
lazy from attestory.client.pin_store import is_pin_directory
lazy from attestory.paths import get_default_key_path, is_export
lazy from attestory.server.network_listener import DEFAULT_ADDRESS
lazy from attestory.verification.verifier import read_log_key
lazy from attestory.workspace import verify_workspace
