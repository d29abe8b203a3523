"""The options that several commands share. Their defaults come from the core."""

from typing import Annotated

from typer import Argument, Option

Workspace = Annotated[
    str | None,
    Option(
        "-w",
        "--workspace",
        metavar="DIR|URL",
        help="A workspace, an export or a server. Default: $ATTESTORY_WORKSPACE, else the nearest "
        ".attestory, else your user workspace, else the connected server.",
    ),
]
Key = Annotated[
    str | None,
    Option("--key", metavar="FILE", help="Your key. Default: $ATTESTORY_KEY, else the user key."),
]
PassphraseFile = Annotated[
    str | None,
    Option("--passphrase-file", metavar="FILE", help="Its first line is the key's passphrase."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object per line.")]
AsOf = Annotated[
    str | None,
    Option(
        "--as-of",
        metavar="WHEN",
        help="Show the state at this time: 2026-11-04T12:03Z, 12:03, '2h ago' or @1027.",
    ),
]
Checkpoints = Annotated[
    list[str] | None,
    Option(
        "--checkpoint",
        metavar="FILE",
        help="A saved checkpoint, or an anchor, which the ledger must extend. Repeatable.",
    ),
]
File = Annotated[str, Argument(metavar="FILE", help="YAML or JSON; - for standard input.")]
FilterWords = Annotated[list[str] | None, Argument(metavar="FILTER")]
SearchWords = Annotated[list[str] | None, Argument(metavar="WORDS", help="All must match.")]
Directory = Annotated[str, Argument(metavar="DIR")]
Name = Annotated[str, Argument(metavar="NAME")]
MemoryTenant = Annotated[
    str | None, Option("--tenant", metavar="TENANT", help="The tenant. An agent uses its own.")
]
Reason = Annotated[str, Option("--reason", metavar="TEXT", help="The reason to sign and log.")]
NoPassphrase = Annotated[
    bool, Option("--no-passphrase", help="Create any new key without a passphrase or prompt.")
]
