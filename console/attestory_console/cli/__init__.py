"""Entry point of the `attestory` command. Imports are deferred so the hook does not load typer."""

import sys

lazy from attestory.integrations import handle_hook_event
lazy from attestory_console.cli.app import run_cli

_HOOK_SUBCOMMANDS = {"install", "uninstall", "-h", "--help"}


def main(arguments: list[str] | None = None) -> None:
    argv = sys.argv[1:] if arguments is None else arguments
    is_hook = argv[:1] == ["hook"] and not _HOOK_SUBCOMMANDS.intersection(argv[1:2])
    if is_hook and not (sys.stdin and sys.stdin.isatty() and len(argv) == 1):
        _run_hook(argv[1:])

    run_cli(arguments)


def _run_hook(arguments: list[str]) -> None:
    try:
        handle_event = handle_hook_event  # resolves the lazy import
    except BaseException as error:  # any other exit code would let the tool run
        # No input has been read yet, so the error's text cannot quote a secret.
        print(f"Attestory cannot start, so this call is denied: {error!r}", file=sys.stderr)
        sys.exit(2)
    handle_event(arguments)
