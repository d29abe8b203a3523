"""Add the hook to Claude Code's settings, and remove it."""

from pathlib import Path

from attestory.errors import AttestoryError, BadInput
from attestory.integrations.claude_code import settings as host
from attestory.integrations.enrollment_plan import find_repository_root
from attestory.integrations.path_classifier import get_claude_config_directory


def get_settings_path(*, project: bool) -> Path:
    if project:
        return (find_repository_root() or Path.cwd()) / ".claude" / "settings.local.json"
    return get_claude_config_directory().absolute() / "settings.json"


def check_hooks_enabled(file: Path) -> None:
    if host.read_settings(file).get("disableAllHooks"):
        raise BadInput(f"{file} has disableAllHooks, so no hook would run; remove it first")


def install_hook(file: Path, hook_entries: host.Settings) -> None:
    # Tested before it is enabled, since a broken hook denies every call.
    if refusal := host.run_test_call(hook_entries, "Bash", {"command": "true"}):
        raise AttestoryError(f"the test call failed, so {file} is unchanged. {refusal}")
    host.write_settings(file, host.add_hook_entries(host.read_settings(file), hook_entries))


def uninstall_hook(file: Path) -> list[dict[str, str]]:
    """Remove the hook from the settings in `file`, and return the options of each one removed."""
    settings = host.read_settings(file)
    if installed_hooks := host.list_installed_hooks(settings):
        if (remaining := host.remove_hook_entries(settings)) or file.is_symlink():
            host.write_settings(file, remaining)
        else:
            file.unlink()
    return installed_hooks
