"""The root command: load the requested subcommand, and report any failure as one message."""

import os
import sys
from importlib import import_module
from typing import Annotated, Any
lazy from importlib.metadata import version

import typer
from typer.core import TyperCommand, TyperGroup

from attestory.errors import AttestoryError, BadInput, describe_exception
from attestory_console.cli import options
from attestory_console.cli.registry import COMMANDS
lazy from attestory_console.cli.commands.workspaces import open_console
lazy from attestory_console.cli.output import print_error
lazy from attestory_console.cli.session import Session

_COMMANDS_BY_NAME = {name: line for section in COMMANDS.values() for name, line in section.items()}


class _LazyCommandGroup(TyperGroup):
    """Holds a placeholder per command, which suffices for help, completion and suggestions."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for name, (_, summary) in _COMMANDS_BY_NAME.items():
            self.add_command(TyperCommand(name, short_help=summary))

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, name and _load_command(name), rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _COMMANDS_BY_NAME))
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), line) for n, (_, line) in section.items()])


def _load_command(name: str) -> Any:
    module, summary = _COMMANDS_BY_NAME[name]
    target = getattr(import_module(f"{__package__}.commands.{module}"), name.replace("-", "_"))
    parent = typer.Typer(rich_markup_mode=None)
    if isinstance(target, typer.Typer):
        parent.add_typer(target, name=name, help=f"{summary}.", no_args_is_help=True)
    else:
        parent.command(name)(target)
    return _hide_argument_types(typer.main.get_group(parent).commands[name])


def _hide_argument_types(command: Any) -> Any:
    """Hide the Python type, such as `<list[str]>`, that Typer prints after each argument."""
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            parameter.display_type_rich = lambda ctx: None
    for subcommand in getattr(command, "commands", {}).values():
        _hide_argument_types(subcommand)
    return command


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"attestory {version('attestory')}")
        raise typer.Exit


app = typer.Typer(
    cls=_LazyCommandGroup,
    rich_markup_mode=None,
    subcommand_metavar="[COMMAND [ARGS]...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback(invoke_without_command=True)
def console(
    context: typer.Context,
    workspace: options.Workspace = None,
    key: options.Key = None,
    passphrase_file: options.PassphraseFile = None,
    as_of: options.AsOf = None,
    checkpoint: options.Checkpoints = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Disable all writes.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Gate AI agents' actions, and keep every verdict in a signed ledger.

    With no command, this opens the console. A command's options go after the command.
    """
    if command := context.invoked_subcommand:
        if any(context.params.values()):
            raise BadInput(f"options go after the command: attestory {command} [OPTIONS]")
        return

    with Session(workspace, key, passphrase_file, as_of=as_of, checkpoint=checkpoint) as session:
        open_console(session, read_only=read_only)


def run_cli(arguments: list[str] | None) -> None:
    try:
        typer.main.get_command(app).main(arguments, prog_name="attestory")
    except Exception as error:
        if os.environ.get("ATTESTORY_TRACEBACK"):
            raise
        failure = _convert_exception(error)
        print_error(failure)
        sys.exit(failure.exit_code)


def _convert_exception(error: Exception) -> AttestoryError:
    if isinstance(error, AttestoryError):
        return error
    if isinstance(error, UnicodeEncodeError):
        return BadInput("an argument is not valid Unicode text")
    if isinstance(error, RuntimeError) and "home directory" in str(error):
        return BadInput("a path's ~ names no user's home; write ~/NAME, or an absolute path")
    if isinstance(error, OSError) and error.strerror:
        return AttestoryError(f"{error.filename or 'cannot read or write'}: {error.strerror}")
    return AttestoryError(f"{describe_exception(error)}; set ATTESTORY_TRACEBACK=1 for a traceback")
