"""Trusted business records, which rules may consult and agents cannot write."""

from typing import Any

from attestory.authority.names import check_names, check_nfc
from attestory.authority.state import RECORDS, Person, Record
from attestory.authority.statement import Act
from attestory.authority.tenants import check_tenant, list_tenants
from attestory.errors import BadInput, NotFound
from attestory.ledger.entry import DEFAULT_TENANT, Entry
from attestory.masking.names import is_secret_name
from attestory.parsing.input_files import MAX_DEPTH
from attestory.policy.policy import PolicyState
from attestory.policy.record_spelling import check_spelling
lazy from attestory.masking.text import find_secrets

Fields = dict[str, Any]


def check_record(location: str, fields: Fields, secrets: tuple[str, ...] = ()) -> None:
    pending: list[tuple[str, Any, int]] = [("", fields, 0)]
    while pending:
        field_name, value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise BadInput(f"{location}: nested deeper than {MAX_DEPTH} levels")
        if isinstance(value, dict):
            for name in value:
                if is_secret_name(name, secrets):
                    raise BadInput(
                        f"{location}: {name} is a secret, and the ledger is append-only; remove it"
                    )
                if name.startswith("__"):
                    raise BadInput(f"{location}: Cedar reserves names such as {name}; rename it")
            pending += [(name, item, depth + 1) for name, item in value.items()]
        elif isinstance(value, list):
            pending += [(field_name, item, depth + 1) for item in value]
        elif isinstance(value, str) and find_secrets(value, field_name, secrets):
            raise BadInput(
                f"{location}: {field_name} contains a secret, which would be logged; remove it"
            )
        elif isinstance(value, int) and abs(value) >= 2**53:
            raise BadInput(f"{location}: {value} is too large for a number; make it text")


class _RecordsAct(Act, frozen=True):
    ROLES = (RECORDS,)

    tenant: str
    type: str

    def get_subject(self) -> str:
        return f"the records {self.type!r} of {self.tenant!r}"

    def get_tenant(self, state: PolicyState) -> str:
        return self.tenant


class SetRecords(_RecordsAct, frozen=True):
    TYPE = "records.set"

    records: dict[str, Fields]

    def check_preconditions(self, state: PolicyState, signer: Person) -> None:
        check_names("record type", self.type)
        check_names("tenant", self.tenant)
        check_tenant(state, self.tenant, signer)
        check_names(f"a key of {self.type}", *self.records)
        policy = state.config.policy
        types = None
        if policy:
            check_spelling(policy, ((self.type, (*record,)) for record in self.records.values()))
            types = policy.rules.get_types(self.type) if self.type in policy.record_types else None
        for key, fields in self.records.items():
            location = f"{self.type} {key}"
            check_record(location, fields, policy.document.secrets if policy else ())
            check_nfc(location, repr(fields))
            if fields.get("tenant", DEFAULT_TENANT) != self.tenant:
                raise BadInput(f"{location}: it does not name the tenant {self.tenant}")
            if types and (error := types.find_type_error(fields)):
                raise BadInput(
                    f"{location}: {error}; for text, use quotes, or a CSV heading such as id:string"
                )

    def find_warnings(self, state: PolicyState) -> tuple[str, ...]:
        warnings = []
        if (tenants := list_tenants(state)) and self.tenant not in tenants:
            warnings.append(
                f"no agent is in the tenant {self.tenant}, so no rule reads its records"
            )
        if (policy := state.config.policy) and policy.record_types:
            read_fields = set(policy.rules.get_types(self.type).get_read_fields("record") or ())
            read_fields.discard("tenant")
            type_fields = state.record_fields.get((self.tenant, self.type)) or frozenset()
            if self.type not in policy.record_types:
                types = ", ".join(sorted(policy.record_types))
                warnings.append(f"the policy looks up no {self.type} record, only {types}")
            elif read_fields and type_fields - {"tenant"} and read_fields.isdisjoint(type_fields):
                names = ", ".join(sorted(read_fields))
                warnings.append(f"no {self.type} record has a field that the rules read ({names})")
        return tuple(warnings)

    def apply_to_state(self, state: PolicyState, signer: Person, entry: Entry[Any]) -> None:
        if not state.record_tenants.get(self.tenant):
            state.record_tenants.set(self.tenant, entry.seq, self.tenant)
        known_names = state.record_fields.get((self.tenant, self.type)) or frozenset()
        if (field_names := known_names.union(*self.records.values())) != known_names:
            state.record_fields.set((self.tenant, self.type), entry.seq, field_names)
        for key, provided_fields in self.records.items():
            fields = {name: value for name, value in provided_fields.items() if value is not None}
            fields["tenant"] = self.tenant
            current = state.records.get((self.tenant, self.type, key))
            # Compared as text, since Python finds 1 equal to true. An equal record is not updated.
            if current is None or repr(current.fields) != repr(fields):
                record = Record(self.type, key, self.tenant, entry.seq, fields)
                state.records.set((self.tenant, self.type, key), entry.seq, record)

    def format_summary(self) -> str:
        return f"set {_describe_records(self.type, list(self.records))}"


class RemoveRecords(_RecordsAct, frozen=True):
    TYPE = "records.remove"

    keys: tuple[str, ...]

    def check_preconditions(self, state: PolicyState, signer: Person) -> None:
        for key in self.keys:
            if state.records.get((self.tenant, self.type, key)) is None:
                check_tenant(state, self.tenant, signer)
                raise NotFound(f"the tenant {self.tenant} has no {self.type} record {key}")

    def apply_to_state(self, state: PolicyState, signer: Person, entry: Entry[Any]) -> None:
        for key in self.keys:
            state.records.set((self.tenant, self.type, key), entry.seq, None)

    def format_summary(self) -> str:
        return f"removed {_describe_records(self.type, list(self.keys))}"


def _describe_records(record_type: str, keys: list[str]) -> str:
    return (
        f"the {record_type} record {keys[0]}"
        if len(keys) == 1
        else f"{len(keys):,} {record_type} records"
    )
