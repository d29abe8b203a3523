"""The `verify` command: check a workspace, export, bundle or proof, and print the next steps."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from attestory.admin import (
    find_workspace_directory,
    format_location,
    is_bundle,
    is_export,
    is_pin_directory,
    read_log_key,
    read_trusted_checkpoint,
    resolve_verification_path,
    select_bundle_evidence,
    verify_proof_file,
    verify_workspace,
)
from attestory.errors import BadInput
from attestory.results import EXIT_CODES
from attestory_console.cli import options, output
from attestory_console.cli.session import Session, command
lazy from attestory.admin import verify_bundle
lazy from attestory_console.render.details.verification import (
    describe_bundle_report,
    describe_report,
)


@command
def verify(
    session: Session,
    path: Annotated[
        str | None,
        Argument(metavar="PATH", help="An export, workspace, bundle or proof. Default: as for -w."),
    ] = None,
    checkpoints: options.Checkpoints = None,
    log_keys: Annotated[
        list[str] | None,
        Option("--log-key", metavar="FILE", help="The ledger's public key, as in log.vkey."),
    ] = None,
    no_views: Annotated[bool, Option("--no-views", help="Check only the log.")] = False,
) -> int:
    """Check that nothing was altered, truncated or forked. It needs no key, and writes nothing.

    The exit code is 0 verified, 4 unverified or 5 invalidated.
    """
    keys = [read_log_key(file) for file in log_keys or ()]
    path = path and resolve_verification_path(path)
    if path and (path == "-" or (Path(path).exists() and not Path(path).is_dir())):
        if checkpoints or len(keys) != 1:
            raise BadInput(f"{path} is a file; to check a proof, give exactly one --log-key")
        return _verify_proof(session, path, keys[0])
    if path and "://" not in path and not Path(path).expanduser().exists():
        raise BadInput(f"{path}: there is no such file or directory")
    if path and is_bundle(Path(path)):
        return _verify_bundle(
            session, Path(path), checkpoints or [], dict(zip(log_keys or (), keys, strict=True))
        )
    directory = find_workspace_directory(path or session.location)
    evidence = [read_trusted_checkpoint(file, directory) for file in checkpoints or ()]
    key = session.key if is_pin_directory(directory) else None
    with output.show_progress("Verifying") as advance:
        report = verify_workspace(
            directory, evidence, keys, views=not no_views, progress=advance, key=key
        )
    if session.json:
        output.print_json_lines([report])
    else:
        output.print_document(
            describe_report(report, format_location(directory), is_export=is_export(directory))
        )
    return EXIT_CODES[report.state]


def _verify_bundle(
    session: Session, directory: Path, checkpoints: list[str], keys_by_file: dict[str, str]
) -> int:
    evidence, keys = select_bundle_evidence(directory, checkpoints, keys_by_file, output.print_note)
    with output.show_progress("Verifying"):
        report = verify_bundle(directory, evidence, keys)
    if session.json:
        output.print_json_lines([report])
    else:
        output.print_document(describe_bundle_report(report, str(directory)))
    return EXIT_CODES[report.state]


def _verify_proof(session: Session, file: str, log_key: str) -> int:
    report, message = verify_proof_file(file, log_key)
    session.print_result(report, output.format_state(report.state, report.state.upper()), message)
    if report.line is not None and not session.json:
        output.print_text(report.line, gutter="┃ ")
    return EXIT_CODES[report.state]
