import shutil
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from attestory.client.export import export_ledger
from attestory.fixtures.scenario import DEFAULT_START_TIME, Scenario, load_example
from attestory.ledger.checkpoint import LogKey
from attestory.ledger.trust import Evidence
from attestory.paths import get_key_store_directory
from attestory.storage.key_store import KeyStore
from attestory.workspace import Workspace, verify_workspace


class LedgerTemplate(NamedTuple):
    directory: object
    export: object
    key_store_directory: object
    keys: object
    tokens: dict
    note: str
    log_key: str


@pytest.fixture(scope="session")
def template_factory(tmp_path_factory):
    """A function that returns a cached bank ledger of `size` entries.

    From entry 9 on, each entry is a permit for one cent.
    """
    cache = {}

    def get_template(size):
        if size not in cache:
            root = tmp_path_factory.mktemp(f"ledger-{size}")
            with Scenario.bank(root / "bank", root / "keys") as bank:
                ids = range(bank.owner.status().size, size)
                requests = (
                    load_example("request", request_id=f"r{n}", amount_cents=1) for n in ids
                )
                assert all(verdict.permitted for verdict in bank.as_agent().decide_all(requests))
                manifest = export_ledger(bank.owner, root / "export")
            key_store_directory = shutil.copytree(
                get_key_store_directory(bank.directory), root / "custody"
            )
            cache[size] = LedgerTemplate(
                bank.directory,
                root / "export",
                key_store_directory,
                bank.key_directory,
                bank.tokens,
                manifest.note,
                manifest.log_key,
            )
        return cache[size]

    return get_template


class LedgerUnderTest:
    """A ledger to corrupt: an export, or a workspace with its pin, served or closed."""

    def __init__(self, template, directory, form, stack):
        self.template, self.directory, self.form, self._stack = template, directory, form, stack
        self.evidence = [Evidence("the kept checkpoint", template.note)] if form == "export" else []
        shutil.copytree(template.export if form == "export" else template.directory, directory)
        if form != "export":
            shutil.copytree(template.key_store_directory, get_key_store_directory(directory))
        self.served = self.open() if form == "served" else None

    def open(self):
        workspace = Workspace.open(
            self.directory,
            key=self.template.keys / "h-root",
            token=next(iter(self.template.tokens.values())),
            embed=True,
            evidence=self.evidence,
            clock=lambda: DEFAULT_START_TIME,
        )
        self._stack.enter_context(workspace).status()
        return workspace

    def verify(self, *evidence, log_keys=()):
        all_evidence = (*self.evidence, *evidence)
        if self.served:
            return self.served.verify(all_evidence, tuple(log_keys))
        return verify_workspace(self.directory, all_evidence, log_keys)

    @property
    def ledger_signer(self):
        key_store = KeyStore(self.directory)
        key_store.directory = self.template.key_store_directory
        return key_store.load_signer(LogKey.parse(self.template.log_key))


@pytest.fixture
def subject_factory(template_factory, tmp_path, home):
    with ExitStack() as stack:
        yield lambda form, size=20: LedgerUnderTest(
            template_factory(size), tmp_path / form, form, stack
        )


@pytest.fixture(params=["closed", "served", "export"])
def subject(request, subject_factory):
    return subject_factory(request.param)


@pytest.fixture(params=["closed", "served"])
def workspace(request, subject_factory):
    return subject_factory(request.param)
