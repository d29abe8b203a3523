"""The state of one command run: the shared options, and the workspace and key they select."""

import gc
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from getpass import getpass
from pathlib import Path
from typing import Any, Self

import typer
from msgspec.structs import asdict, replace

from attestory import Workspace
from attestory.admin import (
    find_workspace_directory,
    format_location,
    get_default_key_path,
    is_pin_directory,
    require_local_directory,
    uses_local_server,
)
from attestory.errors import BadInput, Invalidated, KeyLocked, NotAllowed, Unauthenticated
from attestory.inputs import Act, Evidence, Key, ProgressCallback, read_text
from attestory.results import Envelope, Recorded, Report, Status
from attestory_console.cli import options, output
lazy from attestory.inputs import read_evidence

Command = Callable[..., int | None]
"""Takes a session and its own arguments, and may return an exit code."""


class _InteractiveWorkspace(Workspace):
    """A workspace that shows progress while signing waits for start-up verification."""

    _has_waited = False

    def checked_status(self, progress: ProgressCallback | None = None) -> Status:
        status = self.status()
        if status.trust == "checking":
            with output.show_progress("Checking the ledger", status.size) as advance:
                status = super().checked_status(progress or advance)
        self._has_waited = True
        return status

    def _wait_with_progress(self) -> None:
        if not self._has_waited and sys.stderr.isatty():
            self.checked_status()

    def sign(self, act: Act) -> Envelope:
        self._wait_with_progress()
        return super().sign(act)

    def rehearse(self, act: Act) -> None:
        self._wait_with_progress()
        super().rehearse(act)


@dataclass
class Session:
    """Each field is an option of every command; `as_of` and `checkpoint` only of read commands."""

    location: options.Workspace = None
    key_file: options.Key = None
    passphrase_file: options.PassphraseFile = None
    json: options.Json = False
    as_of: options.AsOf = None
    checkpoint: options.Checkpoints = None

    def __post_init__(self) -> None:
        self._last_warned_state = "verified"
        # An unset shell variable must not choose a workspace or a key.
        if self.location == "":
            raise BadInput("--workspace is empty; specify a directory, or omit it")
        if self.key_file == "":
            raise BadInput("--key is empty; specify a file, or omit it")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "workspace" in self.__dict__:
            self.workspace.close()

    @cached_property
    def _resolved_directory(self) -> Path:
        return find_workspace_directory(self.location)

    @property
    def directory(self) -> Path:
        """The local workspace directory, for commands that access its files. Fails for a URL."""
        return require_local_directory(self._resolved_directory)

    @property
    def is_remote(self) -> bool:
        return is_pin_directory(self._resolved_directory)

    @property
    def display_location(self) -> str:
        """The workspace's directory, or its server's URL."""
        return format_location(self._resolved_directory)

    @cached_property
    def evidence(self) -> tuple[Evidence, ...]:
        if not self.checkpoint:
            return ()

        return tuple(map(read_evidence, self.checkpoint))

    def get_key_path(self, directory: Path | None = None) -> Path:
        return Path(self.key_file or get_default_key_path(directory)).expanduser()

    def load_key(self, path: Path) -> Key:
        def prompt_again() -> str | None:
            can_prompt = is_interactive() and not self.passphrase_file
            return getpass("Wrong passphrase; try again: ") if can_prompt else None

        return Key(path, lambda: self._get_passphrase(path), prompt_again)

    @cached_property
    def key(self) -> Key | None:
        path = self.get_key_path(self._resolved_directory)
        return self.load_key(path) if self.key_file or path.exists() else None

    @cached_property
    def workspace(self) -> _InteractiveWorkspace:
        # A server requires a signature even for reads, and the console cannot prompt later.
        if self.is_remote and self.key and is_interactive() and not has_token():
            self.key.unlock()
        return _InteractiveWorkspace.open(
            self._resolved_directory, key=self.key, evidence=self.evidence
        )

    def _get_passphrase(self, path: Path) -> str | None:
        if self.passphrase_file:
            return self.read_passphrase_file()
        return getpass(f"Passphrase for {path}: ") if is_interactive() else None

    def read_passphrase_file(self) -> str:
        passphrase = read_text(self.passphrase_file or "").partition("\n")[0]
        if not passphrase:
            raise BadInput(f"{self.passphrase_file}: its first line is empty")
        return passphrase

    def unlock_key(self) -> None:
        """Prompt for the passphrase now, before a progress bar or the console uses the terminal."""
        if isinstance(key := self.workspace.key, Key):
            key.unlock()

    def wait_for_verification(self) -> Status:
        return self.workspace.checked_status()

    @cached_property
    def checkpoint_report(self) -> Report | None:
        """The result of verifying a served ledger against `--checkpoint`, if any was given.

        A server's trust state ignores evidence from clients, so this is a separate verification.
        """
        is_served = self.is_remote or uses_local_server(self.workspace)
        if not (self.evidence and is_served):
            return None
        with output.show_progress("Checking the ledger"):
            return self.workspace.verify(self.evidence, views=False)

    def apply_checkpoint_report(self, status: Status) -> Status:
        """Return `status` updated with `checkpoint_report`. It never upgrades `invalidated`."""
        if status.trust == "invalidated" or self.checkpoint_report is None:
            return status
        return replace(
            status, trust=self.checkpoint_report.ledger_state, report=self.checkpoint_report
        )

    def report_trust_state(self) -> str:
        """Return the ledger's trust state, and warn once if it is not `verified`."""
        try:
            status = self.workspace.status()
        except Unauthenticated, KeyLocked:  # a remote agent gets the state but not the report
            self._warn_once(
                remote_trust := self.workspace.whoami().trust, "this result is not verified"
            )
            return remote_trust
        status = self.apply_checkpoint_report(status)
        trust, report = status.trust, status.report
        state: str
        if report is None:
            state, reason = trust, "the ledger is still being checked, so this result is unverified"
        elif trust == "verified" and report.views.state == "invalidated":
            state, reason = (
                "stale",
                "the stored views do not match the log; run `attestory rebuild`",
            )
        else:
            state, reason = trust, f"{get_trust_reason(report)}; see `attestory verify`"
        self._warn_once(state, reason)
        return trust

    def _warn_once(self, state: str, reason: str) -> None:
        if state not in (self._last_warned_state, "verified"):
            output.print_note(output.format_state(state, f"{state.upper()}:"), reason)
        self._last_warned_state = state

    def print_result(self, result: object, *cells: object) -> None:
        """Print `result` as JSON under `--json`, and otherwise `cells` as text."""
        if self.json:
            output.print_json_lines([result])
        else:
            output.print_line(*cells)

    def print_table(
        self,
        results: Sequence[object],
        headings: Sequence[str],
        rows: Iterable[Sequence[object]],
        empty_message: str,
    ) -> None:
        """Print `results` as JSON under `--json`, and otherwise `rows`, which should be lazy."""
        if self.json:
            output.print_json_lines(results)
        else:
            output.print_table(headings, rows, empty_message)

    def print_recorded(self, *entries: Recorded, **json_fields: object) -> None:
        """Print the logged `entries` and their warnings. `json_fields` is for `--json` only."""
        for entry in entries:
            self.print_result(
                asdict(entry) | json_fields, output.format_seq(entry.seq), entry.summary
            )
        self.print_warnings(warning for entry in entries for warning in entry.warnings)

    def print_warnings(self, warnings: Iterable[str]) -> None:
        for warning in dict.fromkeys(warnings):
            output.print_note("Warning:", warning)


def get_trust_reason(report: Report) -> str:
    """Return the summary of the aspect that determines the ledger's trust state."""
    is_at_fault = report.integrity.state == report.ledger_state != "verified"
    return (report.integrity if is_at_fault else report.completeness).summary


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def has_token() -> bool:
    return bool(os.environ.get("ATTESTORY_TOKEN", "").strip())


def parse_entry_number(text: str) -> int:
    if match := re.fullmatch(r"[@#]?(\d{1,15})", text.strip(), re.ASCII):
        return int(match[1])
    raise BadInput(f"{text!r} is not an entry number, such as 1027 or @1027")


def command(function: Command) -> Command:
    """Give a command the shared options, as the session in its first parameter."""
    return _add_shared_options(function, excluded=("as_of", "checkpoint"))


def read_command(function: Command) -> Command:
    """Like `command`, with `--as-of`, `--checkpoint` and a warning on an unverified ledger."""

    @wraps(function)
    def run_and_report_trust(session: Session, **arguments: Any) -> int | None:
        try:
            exit_code = function(session, **arguments)
        except (BadInput, NotAllowed) as error:
            # On an invalidated ledger, a lookup error may be caused by the corruption.
            if "workspace" in session.__dict__ and session.report_trust_state() == "invalidated":
                raise Invalidated(str(error)) from None
            raise
        return Invalidated.exit_code if session.report_trust_state() == "invalidated" else exit_code

    return _add_shared_options(run_and_report_trust)


def _add_shared_options(function: Command, excluded: tuple[str, ...] = ()) -> Command:
    command_parameters = list(inspect.signature(function).parameters.values())[1:]
    shared_parameters = [
        p for p in inspect.signature(Session).parameters.values() if p.name not in excluded
    ]

    @wraps(function)
    def run_command(**arguments: Any) -> None:
        gc.set_threshold(100_000)  # otherwise a long list spends half its time in the collector
        with Session(**{p.name: arguments.pop(p.name) for p in shared_parameters}) as session:
            raise typer.Exit(function(session, **arguments) or 0)

    run_command.__signature__ = inspect.Signature(command_parameters + shared_parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {
        p.name: p.annotation for p in command_parameters + shared_parameters
    }
    return run_command
