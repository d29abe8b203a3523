"""Statements that configure a shared workspace: JWT issuers and the webhook."""

from typing import Any

from attestory.authority.jwt_authentication import parse_key_set
from attestory.authority.ledger_config import increment_revocation_revision
from attestory.authority.names import check_names, check_patterns
from attestory.authority.state import OPERATOR, OWNER, AuthorityState, Issuer, Person
from attestory.authority.statement import Act
from attestory.errors import BadInput, NotFound
from attestory.ledger.entry import Entry
from attestory.parsing.input_files import format_suggestion


class _IssuerAct(Act, frozen=True):
    name: str

    def get_subject(self) -> str:
        return f"issuer {self.name}"


class SetIssuer(_IssuerAct, frozen=True):
    TYPE = "issuer.set"

    audience: str
    agents: tuple[str, ...]
    keys: tuple[str, ...]
    iss: str | None = None

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        check_names("issuer", self.name, self.iss)
        check_names("audience", self.audience)
        check_patterns("agent", *self.agents)
        if not self.agents:
            raise BadInput("name the agents that this issuer may authenticate")
        if self.iss is None and not all(a.startswith("spiffe://") for a in self.agents):
            raise BadInput("give the `iss` that its tokens carry; only SPIFFE ids need none")
        if parse_key_set(f'{{"keys":[{",".join(self.keys)}]}}').keys != self.keys:
            raise BadInput("the keys must be public signing keys and nothing else")

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        if state.issuers.get(self.name):
            increment_revocation_revision(state, entry.seq)
        issuer = Issuer(self.name, self.audience, self.agents, self.keys, self.iss)
        state.issuers.set(self.name, entry.seq, issuer)

    def format_summary(self) -> str:
        return f"trusted the JWTs of {self.name}"


class RemoveIssuer(_IssuerAct, frozen=True):
    TYPE = "issuer.remove"
    ROLES = (OWNER, OPERATOR)

    def check_preconditions(self, state: AuthorityState, signer: Person) -> None:
        if state.issuers.get(self.name) is None:
            issuer_names = [issuer.name for issuer in state.issuers.values()]
            raise NotFound(
                f"there is no issuer {self.name}{format_suggestion(self.name, issuer_names)}"
            )

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        state.issuers.set(self.name, entry.seq, None)
        increment_revocation_revision(state, entry.seq)

    def format_summary(self) -> str:
        return f"stopped trusting the JWTs of {self.name}"


class SetWebhook(Act, frozen=True):
    """With no host, it turns the webhook off. Its URL and secret stay out of the ledger."""

    TYPE = "webhook.set"
    HAS_DEDICATED_OPERATION = True

    host: str | None = None
    settings_sha256: str | None = None

    def get_subject(self) -> str:
        return "the webhook"

    def apply_to_state(self, state: AuthorityState, signer: Person, entry: Entry[Any]) -> None:
        """Do nothing: the settings are stored outside the ledger, so that corruption can be
        reported.
        """

    def format_summary(self) -> str:
        return f"pointed the webhook at {self.host}" if self.host else "turned the webhook off"
