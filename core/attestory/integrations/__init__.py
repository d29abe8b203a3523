"""Integrations with agent hosts and frameworks, and the tool-call code that they share.

The names below are its interface for front ends. Each is imported on first use.
"""

# ruff: noqa: F401
# mypy: implicit-reexport

lazy from attestory.integrations.claude_code.hook import main as handle_hook_event
lazy from attestory.integrations.claude_code.installation import (
    check_hooks_enabled,
    get_settings_path,
    install_hook,
    uninstall_hook,
)
lazy from attestory.integrations.claude_code.settings import add_hook_entries, build_hook_entries
lazy from attestory.integrations.enrollment import (
    delete_token_files,
    get_token_path,
    is_enrolled,
    unenroll_agent,
)
lazy from attestory.integrations.enrollment_plan import EnrollmentPlan, choose_workspace_location
lazy from attestory.integrations.gate_client import (
    DEFAULT_WAIT_SECONDS,
    MAX_WAIT_SECONDS,
    read_token,
)
lazy from attestory.integrations.mcp.command import (
    build_client_entry,
    check_allow_applied,
    grant_memory,
    serve_mcp,
)
lazy from attestory.integrations.mcp.request import derive_server_name
lazy from attestory.integrations.starter_policy import build_mcp_policy, load_coding_policy
