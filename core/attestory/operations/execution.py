"""Run an operation on an engine, for the server and for in-process clients."""

import zlib
from typing import Any

import msgspec

from attestory.operations import OPERATIONS, ledger
from attestory.operations.access import Access, CallContext
from attestory.operations.registry import Operation
from attestory.version import __version__

READ_ACCESS = (Access.PERSON, Access.MEMORY, Access.READER, Access.READER_OF_ALL)
_FILE_REPLACING_OPERATIONS = (ledger.verify_ledger, ledger.rebuild_views)


def execute_operation(
    operation: Operation[..., Any], call: CallContext, arguments: msgspec.Struct
) -> Any:
    """Run `operation`. Retry a read if the files changed during it, unless it replaces them."""
    if (
        operation.access in READ_ACCESS
        and not operation.queued
        and operation not in _FILE_REPLACING_OPERATIONS
    ):
        return call.engine.read_consistently(lambda: operation.run_handler(call, arguments))
    return operation.run_handler(call, arguments)


def is_non_blocking(operation: Operation[..., Any], call: CallContext) -> bool:
    """Whether `execute_operation` returns a Future at once, so an event loop may call it."""
    return operation.queued and (call.engine.is_open or operation.access is Access.AGENT)


def get_build_version() -> str:
    """Return the version with a checksum of the operation names, to distinguish dev builds."""
    return f"{__version__}+{zlib.crc32(' '.join(sorted(OPERATIONS)).encode()):x}"
