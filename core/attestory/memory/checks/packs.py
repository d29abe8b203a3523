"""Run a schema's check packs: Python code that an owner supplies, pinned by its digest."""

import copy
import hashlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from attestory.memory.batch import Fields, Item, to_text
from attestory.memory.findings import CHECKS, Finding, Verdict
from attestory.memory.schema import Pack, Schema, SchemaFiles
from attestory.paths import get_config_directory

PACK_TIMEOUT_SECONDS = 10

NamedCheck = tuple[str, Callable[["PackContext"], list[Finding]]]


class PackContext:
    """The argument passed to a check. It holds copies, so a check cannot alter what is written."""

    def __init__(self, schema: Schema, header: Fields, items: list[Item]) -> None:
        self.schema = copy.deepcopy(schema)
        self.header, self._items = copy.deepcopy((header, items))

    def sections(self) -> Iterator[tuple[str, str, Fields]]:
        """Each item's section (`declare`, `nodes` or `unmapped_for_review`), kind and fields."""
        return ((item.section, item.kind, item.fields) for item in self._items)

    def iid_of(self, kind: str, item: Fields) -> str:
        return f"{kind}:{to_text(item.get(self.schema.kinds[kind].key))}"


def run_packs(files: SchemaFiles, header: Fields, items: list[Item]) -> list[Finding]:
    """Return the findings of the schema's check packs for `items`.

    A pack that is missing, modified, fails or times out blocks every item.
    """
    findings = []
    for pack, path in zip(files.schema.packs, files.pack_paths, strict=True):
        result = Future[list[Finding]]()
        arguments = (pack, path, PackContext(files.schema, header, items), result)
        threading.Thread(target=_run_pack, args=arguments, daemon=True).start()
        try:
            findings += result.result(PACK_TIMEOUT_SECONDS)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"[:300] if result.done() else "timed out"
            findings.append(
                Finding("check_pack", None, Verdict.BLOCK, f"{pack.name} failed: {reason}")
            )
    return findings


def _run_pack(pack: Pack, path: str, context: PackContext, result: Future[list[Finding]]) -> None:
    try:
        item_ids = {None, *(context.iid_of(kind, fields) for _, kind, fields in context.sections())}
        findings = [
            finding for _, check in _find_checks(pack, path) for finding in check(context) or ()
        ]
        if unknown_ids := [
            finding.item_id for finding in findings if finding.item_id not in item_ids
        ]:
            raise LookupError(f"a finding names {unknown_ids[0]}, which is not in the file")
        result.set_result([finding.to_sanitized() for finding in findings])
    except BaseException as error:  # a pack may call sys.exit
        result.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))


def _find_checks(pack: Pack, signed_path: str) -> list[NamedCheck]:
    """Load `pack` from `signed_path`.

    On another machine, it is loaded from `packs` in the config directory.
    """
    for path in (Path(signed_path), get_config_directory() / "packs" / f"{pack.sha256}.py"):
        code = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(code).hexdigest() == pack.sha256:
            return _load_checks(code, str(path), pack)
    raise LookupError(
        f"{signed_path} is missing, or is not the file that was signed; run `schema set`"
    )


@lru_cache(maxsize=32)
def _load_checks(code: bytes, path: str, pack: Pack) -> list[NamedCheck]:
    """Execute `code`, the same bytes that were hashed, and return the pack's registry."""
    module = ModuleType(f"attestory_pack_{pack.sha256}")
    sys.modules[module.__name__] = module
    module.__file__ = path
    exec(compile(code, path, "exec"), vars(module))
    checks: list[Any] = list(getattr(module, pack.name.rpartition(":")[2]))
    if reserved_names := [name for name, _ in checks if name in CHECKS]:
        raise ValueError(f"{reserved_names[0]} is the name of one of the gate's own checks")
    return checks
