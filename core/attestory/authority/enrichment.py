"""The statement that adds external triples to the graph. They stay PROPOSED; no gate reads them."""

from typing import Any

from attestory.authority.names import check_names
from attestory.authority.state import OWNER, RECORDS, AuthorityState, Person
from attestory.authority.statement import Act
from attestory.authority.tenants import check_tenant
from attestory.errors import BadInput
from attestory.ledger.entry import Entry
lazy from attestory.masking.text import find_secrets

MAX_TRIPLES = 10_000


class Enrich(Act, frozen=True):
    TYPE = "graph.enrich"
    ROLES = (OWNER, RECORDS)
    HAS_DEDICATED_OPERATION = True  # SHACL validation is too slow for the writer thread

    tenant: str
    source: str
    triples: str
    """N-Triples, with no blank node and no line break at the end."""

    @property
    def triple_count(self) -> int:
        return self.triples.count("\n") + 1 if self.triples else 0

    def get_tenant(self, state: AuthorityState) -> str:
        return self.tenant

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        check_names("tenant", self.tenant)
        check_tenant(state, self.tenant, signer)
        check_names("source", self.source)
        if find_secrets(self.triples):
            raise BadInput("the triples contain a secret, which would be logged; remove it")
        if not 0 < self.triple_count <= MAX_TRIPLES:
            raise BadInput(
                f"it has {self.triple_count:,} triples; give from 1 to {MAX_TRIPLES:,} at once"
            )

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        """Do nothing: the triples never enter the state that the gates read."""

    def format_summary(self) -> str:
        return f"proposed {self.triple_count:,} triples for the graph, from {self.source}"
