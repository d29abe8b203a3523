"""A command group that runs `list` when no subcommand is given, as `gaps` does."""

from typing import Any

from typer.core import TyperGroup


class DefaultListGroup(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        has_subcommand = args and (not args[0].startswith("-") or args[0] in ctx.help_option_names)
        return super().parse_args(ctx, args if has_subcommand else ["list", *args])
