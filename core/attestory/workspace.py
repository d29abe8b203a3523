"""The Python API: open a workspace, and use its operations.

with Workspace.open(".attestory", token=token) as workspace:
    if workspace.decide(request).permitted:
        ...
"""

import logging
import os
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from importlib import resources
from pathlib import Path
from typing import IO, Any, Concatenate, Self
lazy import asyncio

import msgspec

from attestory.authority import agents, ledger_config, people
from attestory.authority.integration_settings import RemoveIssuer, SetIssuer, SetWebhook
from attestory.authority.jwt_authentication import parse_key_set
from attestory.authority.keys import Key, Signer
from attestory.authority.mandates import Mandate, RevokeMandate
from attestory.authority.people import RotateKey
from attestory.authority.state import OWNER, RECORDS
from attestory.cancellation import Cancellation, client_cancellation
from attestory.client import launch
from attestory.client.authority import (
    get_offline_marker_path,
    issue_mandate,
    sign_mandate,
    submit_records,
)
from attestory.client.base import BaseClient, ProgressCallback
from attestory.client.discovery import (
    WorkspaceLocation,
    find_workspace_directory,
    open_transport,
    require_local_directory,
    resolve_directory,
    uses_server,
)
from attestory.client.evidence import Bundled, drill_ledger, write_new_bundle
from attestory.client.export import export_ledger
from attestory.client.flow import Flow, make_blocking, run_flow, run_flow_async
from attestory.client.graph import enrich_graph, iter_graph_pages, iter_question_pages
from attestory.client.guard import wrap_with_guard
from attestory.client.guard_arguments import RequestFactory
from attestory.client.memory import export_schemas, undo_alias
from attestory.client.pin_store import is_pin_directory
from attestory.client.request_encoding import Request, iter_request_batches
from attestory.client.transport import UnixSocketTransport
from attestory.errors import BadInput
from attestory.gate.decision import Verdict
from attestory.graph.answer import Answer
from attestory.ledger.entry import DEFAULT_TENANT
from attestory.ledger.trust import Evidence, Report
from attestory.memory.acts import DismissContradiction, ProposeItems, RecordAlias, SetSchema
from attestory.memory.batch import compute_batch_digest, mask_batch, parse_items, read_batch
from attestory.memory.findings import Finding
from attestory.memory.gaps import DeclineGap, MapGap
from attestory.memory.schema import SchemaFiles, read_schema
from attestory.operations import (
    actions,
    evidence,
    graph,
    integration_settings,
    knowledge_graph,
    ledger,
    ledger_keys,
    memory,
    queries,
    statements,
    votes,
)
from attestory.operations import anchors as anchoring
from attestory.operations.issuers import list_issuer_alerts
from attestory.operations.ledger import Status
from attestory.operations.registry import Operation
from attestory.operations.statements import Recorded
from attestory.operations.votes import Voted
from attestory.operations.webhook import Webhook
from attestory.operations.webhook_formats import WebhookFormat
from attestory.parsing.input_files import Source, prefix_errors, read_text, read_typed_file
from attestory.paths import get_default_key_path
from attestory.policy.document import Policy
from attestory.policy.policy import SetPolicy, read_policy
from attestory.policy.records import RemoveRecords
from attestory.queries.gaps import Promotion
from attestory.queries.proposals import Plan
from attestory.queries.replay import Replayed
from attestory.queries.review_queue import HoldRow
from attestory.queries.revisions import Belief
from attestory.review.votes import Approve, Reject, Vote
from attestory.storage.workspace_lock import WorkspaceLock
from attestory.timestamps import Clock, get_system_time
lazy from attestory.client.drill import Trial
lazy from attestory.client.network_transport import NetworkTransport
lazy from attestory.engine.ledger_creation import create_ledger
lazy from attestory.engine.workspace_verification import verify_directory
lazy from attestory.extract import answers
lazy from attestory.extract.claims import (
    CheckedClaim,
    check_claim,
    split_statements,
    truncate_to_query,
)
lazy from attestory.extract.evaluation import Gold, Scores, score_graph
lazy from attestory.extract.models import Model
lazy from attestory.extract.pipeline import Extraction, ExtractionOptions, ExtractionResult
lazy from attestory.extract.support import SupportChecker
lazy from attestory.extract.terms import ExtractionTerms, TermMatcher
lazy from attestory.graph import files, shacl
lazy from attestory.graph.files import RdfFormat
lazy from attestory.graph.projection import to_ntriples
lazy from attestory.graph.shacl import Validation

_PROGRESS_INTERVAL_SECONDS = 0.2


class Workspace(BaseClient):
    """One caller's handle on a workspace. It is thread-safe.

    An attribute that names an operation is a method with that operation's parameters. A
    `make_blocking` method is a flow, which `AsyncWorkspace` also runs. `BaseClient` has `decide`,
    `outcome`, `await_hold`, `call` and `submit`.
    """

    @staticmethod
    def init(
        place: WorkspaceLocation,
        owner: str,
        key: str,
        *,
        name: str | None = None,
        recovery_key: str | None = None,
        clock: Clock = get_system_time,
    ) -> Path:
        """Create a ledger whose first `owner` has every built-in role and the public key `key`."""
        directory = require_local_directory(resolve_directory(place))
        name_directory = directory.parent if directory.name == ".attestory" else directory
        create_ledger(
            directory,
            name or name_directory.name.strip() or "ledger",
            owner,
            key,
            recovery_key,
            clock(),
        )
        return directory

    @classmethod
    def open(
        cls,
        place: WorkspaceLocation = None,
        *,
        key: Signer | Source | None = None,
        token: str | None = None,
        embed: bool = False,
        evidence: Sequence[Evidence] = (),
        clock: Clock = get_system_time,
    ) -> Self:
        """Open a workspace. `place`, `key` and `token` have the same defaults as in the CLI.

        `place` is a directory or a server's URL. With `embed`, this process becomes the server,
        unless one is running. `evidence` attests an export or a read-only copy. Only tests and the
        demo pass `clock`.
        """
        directory = find_workspace_directory(place)
        if key is None and (
            os.environ.get("ATTESTORY_KEY") or get_default_key_path(directory).exists()
        ):
            key = get_default_key_path(directory)
        signer = Key(Path(key)) if isinstance(key, str | Path) else key
        token = (token or os.environ.get("ATTESTORY_TOKEN", "")).strip() or None
        transport = open_transport(directory, embed=embed, clock=clock, evidence=evidence)
        return cls(transport, signer, token)

    # Agents: verdicts and guards

    def guard[F: Callable[..., Any]](
        self,
        action: str,
        *,
        wait: float = 300,
        request: RequestFactory | None = None,
        exclude: Iterable[str] = (),
        **fields: Any,
    ) -> Callable[[F], F]:
        """Decorate a function, sync or async, so that it runs only on a permit for `action`.

        The request holds `fields` and the function's arguments by name, or what `request` returns
        for those arguments. `exclude` names parameters to omit, such as a framework's context.
        A hold is awaited for `wait` seconds. Raises Denied or Held.
        """
        if not isinstance(action, str):
            raise TypeError('action must be a string, as in @workspace.guard("refund.create")')
        fixed_fields = {"action": action, **fields}
        excluded = (exclude,) if isinstance(exclude, str) else tuple(exclude)
        return lambda function: wrap_with_guard(
            self, function, fixed_fields, wait, request, excluded
        )

    def decide_all(self, requests: Iterable[Request]) -> Iterator[Verdict]:
        """Yield a verdict for each request, in order, with many requests in each commit.

        Nothing is sent until the result is iterated.
        """
        for batch in iter_request_batches(requests):
            yield from self.call(actions.decide_requests, batch)

    # Reading, verifying and exporting the ledger

    status = ledger.get_status
    await_change = ledger.await_change
    verify = ledger.verify_ledger
    checkpoint = ledger.get_checkpoint
    prove = ledger.prove_inclusion
    rebuild = ledger.rebuild_views
    moment = queries.resolve_as_of
    compare = queries.compare_state
    dependents = queries.list_dependents
    timeline = queries.get_timeline
    step = queries.step_timeline
    histogram = queries.get_histogram
    breakdown = queries.get_breakdown
    explain = queries.explain_entry
    queue = queries.get_queue
    hold = queries.get_hold
    people = queries.list_people
    agents = queries.list_agents
    mandates = queries.list_mandates
    policy = queries.get_policy
    records = queries.list_records

    def checked_status(self, progress: ProgressCallback | None = None) -> Status:
        """Wait until the server has finished its start-up verification, and return the status."""
        while (status := self.status()).trust == "checking":
            if progress:
                progress(status.checked)
            self.await_change(status.version, _PROGRESS_INTERVAL_SECONDS)
        return status

    def export(self, folder: Source, progress: ProgressCallback | None = None) -> int:
        """Export the ledger to the directory `folder`, and return the entry count.

        The export of an invalidated ledger is marked as invalidated.
        """
        return export_ledger(self, Path(folder), progress).size

    # Signed statements: votes, people, agents, policy, records and mandates

    @make_blocking
    def approve(self, hold: int | HoldRow, reason: str) -> Flow[Voted]:
        """Approve `hold`. A row is signed as it was read, so this fails if the hold has changed."""
        return self._submit_vote(Approve, hold, reason)

    @make_blocking
    def reject(self, hold: int | HoldRow, reason: str) -> Flow[Voted]:
        return self._submit_vote(Reject, hold, reason)

    def _submit_vote(self, vote_type: type[Vote], hold: int | HoldRow, reason: str) -> Flow[Voted]:
        row: HoldRow = (
            (yield self.build_step(queries.get_hold_summary, hold))
            if isinstance(hold, int)
            else hold
        )
        act = vote_type(row.id, row.binding, reason, alone=row.own and vote_type.APPROVES)
        voted: Voted = yield self.build_step(votes.cast_vote, (yield from self._sign_act(act)))
        return voted

    def add_person(
        self, name: str, key: str, roles: Iterable[str], tenants: Iterable[str] | None = None
    ) -> Recorded:
        allowed_tenants = None if tenants is None else tuple(tenants)
        return self.submit(people.AddPerson(name, key, tuple(roles), allowed_tenants))

    def grant(self, name: str, role: str) -> Recorded:
        return self.submit(people.GrantRole(name, role))

    def revoke(self, name: str, role: str) -> Recorded:
        return self.submit(people.RevokeRole(name, role))

    def replace_key(self, name: str, key: str) -> Recorded:
        return self.submit(people.ReplaceKey(name, key))

    def remove_person(self, name: str) -> Recorded:
        return self.submit(people.RemovePerson(name))

    def add_agent(self, agent_id: str, tenant: str = DEFAULT_TENANT) -> str:
        """Add an agent and return its token, which cannot be retrieved again."""
        token = agents.generate_token()
        self.submit(agents.AddAgent(agent_id, tenant, agents.hash_token(token)))
        return token

    def rotate_token(self, agent_id: str) -> str:
        token = agents.generate_token()
        self.submit(agents.RotateToken(agent_id, agents.hash_token(token)))
        return token

    def remove_agent(self, agent_id: str) -> Recorded:
        return self.submit(agents.RemoveAgent(agent_id))

    def set_policy(self, policy: Policy | Source) -> Recorded:
        return self.submit(SetPolicy(policy if isinstance(policy, Policy) else read_policy(policy)))

    def set_records(self, source: Source, record_type: str | None = None) -> list[Recorded]:
        """Add or replace the records in a file. They are written in one commit, all or none."""
        return submit_records(self, source, record_type)

    def remove_records(
        self, record_type: str, keys: Iterable[str], tenant: str = DEFAULT_TENANT
    ) -> Recorded:
        return self.submit(RemoveRecords(tenant, record_type, tuple(keys)))

    def issue_mandate(self, mandate: Mandate | Mapping[str, Any] | Source) -> Recorded:
        return issue_mandate(self, mandate)

    def sign_mandate(self, mandate: Mandate | Mapping[str, Any] | Source) -> dict[str, Any]:
        """Sign a mandate without logging it. A request carries the result as its `mandate`."""
        return sign_mandate(self, mandate)

    def revoke_mandate(
        self,
        mandate_id: str,
        reason: str | None = None,
        *,
        unlogged: bool = False,
        tenant: str | None = None,
    ) -> Recorded:
        if (marker := get_offline_marker_path(self, mandate_id)).exists():
            unlogged, tenant = True, marker.read_text("utf-8")
        return self.submit(RevokeMandate(mandate_id, reason, unlogged, tenant))

    def release(self, permit: int, reason: str) -> Recorded:
        """Refund the budget spent by the permit in entry `permit`."""
        return self.submit(self.call(statements.prepare_release, permit, reason))

    def correct_clock(self, reason: str) -> Recorded:
        return self.submit(ledger_config.CorrectClock(reason))

    def adopt(self) -> Recorded:
        """Sign an entry that accepts this copy's current checkpoint and lets this machine write."""
        self.require_signer()
        return self.call(
            ledger_keys.adopt_ledger, self.sign(self.call(ledger_keys.prepare_adoption))
        )

    # Memory

    belief = memory.get_belief
    recall = memory.recall_beliefs
    contradictions = memory.list_contradictions
    aliases = memory.list_aliases
    gaps = memory.list_gaps
    known_gaps = memory.list_open_gaps
    gap = memory.get_gap
    promotion = memory.preview_promotion
    schemas = memory.list_schemas
    breakages = memory.list_schema_violations

    @make_blocking
    def ingest(
        self,
        batch: Mapping[str, Any] | Source,
        *,
        apply: bool = False,
        tenant: str | None = None,
        findings: Sequence[Finding] = (),
    ) -> Flow[Plan]:
        """Plan an ingest file, or its content. With a token it acts as that agent."""
        try:
            raw_batch = read_batch(batch) if isinstance(batch, str | Path) else dict(batch)
            content = msgspec.json.decode(msgspec.json.encode(raw_batch))
        except (TypeError, ValueError, RecursionError) as error:
            raise BadInput(f"the items cannot be written as JSON: {error}") from None
        signed = None
        if apply and self._credential.token is None:
            content = mask_batch(content)  # the signed digest must not confirm a guess at a secret
            count, digest = len(parse_items(content)), compute_batch_digest(content)
            signed = yield from self._sign_act(
                ProposeItems.from_batch(tenant or DEFAULT_TENANT, content, count, digest)
            )
        arguments = (content, apply, tenant, signed, tuple(findings))
        plan: Plan = yield self.build_step(memory.ingest_batch, *arguments)
        return plan

    def propose(self, batch: Mapping[str, Any] | Source) -> Plan:
        """Call `ingest` with `apply=True`: valid items are written, and the rest held or
        blocked.
        """
        return self.ingest(batch, apply=True)

    def restate(self, belief: Belief, claim: str, source: str, *, apply: bool = False) -> Plan:
        """Supersede exactly the revision `belief` with `claim`, through the gate."""
        if not belief.claim_field:
            raise BadInput(f"a {belief.node.kind} has no content field; use `ingest`")
        status = self.call(ledger.get_status)
        keeps_class = status.me is not None and status.me.has_role(OWNER, RECORDS)
        item = belief.fields | {
            belief.claim_field: claim,
            "supersedes": belief.revision,
            "source_class": belief.source_class if keeps_class else None,
            "unmapped_gap": belief.gap if belief.unmapped else None,
            "valid_until": belief.valid_until,
        }
        header = {"source": source, "date": status.now.date(), "scope": belief.scope}
        batch = header | {"nodes": {belief.node.kind: [item]}}
        return self.ingest(batch, apply=apply, tenant=belief.node.tenant)

    def set_schema(self, schema: SchemaFiles | Source) -> Recorded:
        schema_files = schema if isinstance(schema, SchemaFiles) else read_schema(schema)
        return self.submit(SetSchema(schema_files))

    def export_schemas(
        self, folder: Source, name: str | None = None, as_of: str | None = None
    ) -> list[Path]:
        """Write the ledger's schema files to `folder`, in one subdirectory each if there are
        several.
        """
        return export_schemas(self, folder, name, as_of)

    def alias(self, hold: int | HoldRow, target: str, reason: str) -> Voted:
        """Resolve a held near-duplicate as an alias of `target`, a key or `kind:key`."""
        row = self.call(queries.get_hold_summary, hold) if isinstance(hold, int) else hold
        key = target.removeprefix(f"{row.subject.partition(':')[0]}:")
        act = RecordAlias(row.id, row.binding, reason, alone=row.own, target=key)
        return self.call(votes.cast_vote, self.sign(act))

    def undo_alias(
        self, name: str, reason: str, tenant: str | None = None, scope: str | None = None
    ) -> Recorded:
        return undo_alias(self, name, reason, tenant, scope)

    def dismiss(self, contradiction: int, reason: str) -> Recorded:
        """Mark the pair of claims in `contradiction` as not conflicting."""
        return self.submit(DismissContradiction(contradiction, reason))

    def promote(self, preview: Promotion) -> Recorded:
        """Sign and log `preview`, a result of `promotion`."""
        return self.submit(preview.act)

    def map_gap(self, slug: str, term: str, vocabulary: str | None = None) -> Recorded:
        return self.submit(MapGap(self.gap(slug, vocabulary).row.gap, term))

    def decline_gap(self, slug: str, reason: str, vocabulary: str | None = None) -> Recorded:
        return self.submit(DeclineGap(self.gap(slug, vocabulary).row.gap, reason))

    # Extraction. The model is called from this process, never from the server.

    subgraph = knowledge_graph.get_subgraph
    whole_graph = knowledge_graph.get_full_graph
    familiar = knowledge_graph.find_known_entities

    def set_general_schema(self) -> Recorded:
        path = resources.files("attestory.fixtures") / "general" / "schema.yaml"
        return self.submit(SetSchema(read_schema(str(path))))

    def extract(
        self, paths: Source | Iterable[Source], model: Model | None = None, **options: Any
    ) -> list[ExtractionResult]:
        """Propose the facts stated in the documents at `paths`.

        `options` are the fields of the extraction's `Options`.
        """
        sources = [paths] if isinstance(paths, Source) else paths
        return list(Extraction(self, sources, model, ExtractionOptions(**options)).iter_results())

    def ask(
        self,
        question: str,
        model: Model,
        hops: int = 2,
        as_of: str | None = None,
        tenant: str | None = None,
    ) -> answers.Answer:
        graph = self.subgraph(question, hops, as_of, tenant)
        return answers.answer_question(
            question, graph, model, SupportChecker(graph, self._get_predicates(as_of))
        )

    def check_claims(
        self,
        report: str,
        model: Model | None = None,
        as_of: str | None = None,
        tenant: str | None = None,
    ) -> Iterator[CheckedClaim]:
        """Yield a verdict for each statement in the text `report`."""
        predicates = self._get_predicates(as_of)
        for statement in split_statements(report):
            graph = self.subgraph(truncate_to_query(statement), 1, as_of, tenant)
            yield check_claim(statement, graph, SupportChecker(graph, predicates), model)

    def evaluate(
        self,
        gold: Source,
        model: Model | None = None,
        as_of: str | None = None,
        tenant: str | None = None,
    ) -> Scores:
        """Score memory against the file `gold`. Its questions are evaluated only with a `model`."""
        expected = read_typed_file(gold, Gold)
        terms = ExtractionTerms(self.call(memory.list_schemas), self.call(memory.list_gaps).rows)
        model_answers = [
            self.ask(q.question, model, 2, as_of, tenant) for q in expected.questions if model
        ]
        return score_graph(expected, self.whole_graph(as_of, tenant), terms, model_answers)

    def _get_predicates(self, as_of: str | None) -> TermMatcher | None:
        with suppress(BadInput):
            return ExtractionTerms(self.call(memory.list_schemas, as_of)).predicates
        return None

    # The RDF graph, SPARQL and the named questions

    questions = graph.list_questions
    question = graph.answer_question
    sparql = graph.run_sparql

    def question_pages(
        self,
        name: str,
        parameters: Mapping[str, str | int] | None = None,
        as_of: str | None = None,
        filter: str = "",
    ) -> Iterator[Answer]:
        """Yield every page of the answer from one snapshot. The first is short, for low latency."""
        return iter_question_pages(self, name, parameters, as_of, filter)

    def export_graph(
        self,
        file: IO[bytes],
        format: RdfFormat = "trig",
        filter: str = "",
        as_of: str | None = None,
        *,
        enriched: bool = False,
        progress: ProgressCallback | None = None,
    ) -> int:
        """Write the graph of the matching entries, of any size. Returns the entry count."""
        first = self.call(graph.list_graphs, filter, as_of, enriched)
        pages = iter_graph_pages(self, first, filter, enriched, progress)
        files.write_quads(map("".join, pages), file, format, first.ledger)
        return first.total

    def validate(
        self, filter: str = "", as_of: str | None = None, progress: ProgressCallback | None = None
    ) -> Validation:
        """Check the graph of the matching entries against the shapes, in this process."""
        pages = iter_graph_pages(
            self, self.call(graph.list_graphs, filter, as_of), filter, False, progress
        )
        return shacl.validate_graphs("".join(map(to_ntriples, page)) for page in pages)

    def validate_file(self, source: Source) -> Validation:
        return shacl.validate_graphs(
            [files.read_triples(source, self.call(ledger.get_status).ledger)]
        )

    def enrich(
        self, file: Source, tenant: str = DEFAULT_TENANT, source: str | None = None
    ) -> Recorded:
        """Log an RDF file as PROPOSED. `source` is its provenance, by default the file name."""
        return enrich_graph(self, file, tenant, source)

    # Replay, evidence bundles and the tamper drill

    def replay(
        self, filter: str = "", *, policy: Policy | Source | None = None, as_of: str | None = None
    ) -> Replayed:
        """Re-evaluate past requests. With a draft `policy`, find the verdicts it would change."""
        draft = policy if policy is None or isinstance(policy, Policy) else read_policy(policy)
        return self.call(evidence.replay_decisions, filter, draft, as_of)

    def bundle(
        self,
        folder: Source,
        filter: str = "",
        *,
        as_of: str | None = None,
        extends: Sequence[Evidence] = (),
    ) -> Bundled:
        """Write a bundle to the new directory `folder`.

        It includes a consistency proof for each checkpoint in `extends`, which can then verify it.
        """
        return write_new_bundle(self, folder, filter, as_of, extends)

    def drill(self) -> Iterator[Trial]:
        """Apply each tampering to a scratch copy of the first entries, and yield what
        detected it.
        """
        return drill_ledger(self)

    # Anchors and key rotation

    anchors = anchoring.list_anchors
    add_anchor = anchoring.add_anchor
    remove_anchor = anchoring.remove_anchor
    publish_anchors = anchoring.publish_anchors

    def rotate(self) -> Recorded:
        """Replace the ledger's key without pausing writes, and destroy the old private key."""
        self.require_signer()
        return self.call(
            ledger_keys.rotate_ledger_key, self.sign(self.call(ledger_keys.prepare_rotation))
        )

    def rotate_own_key(self, new: Signer) -> Recorded:
        """Replace the caller's key with `new`. Their logged mandates and votes stay valid."""
        new.sign(b"attestory/usable")  # fail now if `new` cannot be unlocked, to avoid a lockout
        self.require_signer()
        return self.submit(RotateKey(self.call(statements.get_terms).signer, new.public))

    # A shared server: sign-in, JWT issuers and the webhook

    whoami = integration_settings.get_identity
    issuers = integration_settings.list_issuers
    list_issuer_alerts = list_issuer_alerts
    webhook = integration_settings.get_webhook_status
    try_webhook = integration_settings.send_test_event

    def sign_in(self) -> str:
        """Return a 15-minute bearer token with which other HTTP tools read as this person."""
        if not isinstance(self.transport, NetworkTransport):
            raise BadInput("a bearer token is specific to one server; give its URL with -w")
        return run_flow(self.transport.create_sign_in(self.require_signer()))

    def set_issuer(
        self, name: str, keys: Source, audience: str, agents: Iterable[str], iss: str | None = None
    ) -> Recorded:
        """Accept JWTs signed by a key in the JWK set `keys`, whose `sub` is one of `agents`."""
        text = read_text(keys)
        with prefix_errors(keys):
            key_set = parse_key_set(text)
        for problem in key_set.skipped:
            logging.getLogger("attestory").warning("skipped %s", problem)
        return self.submit(SetIssuer(name, audience, tuple(agents), key_set.keys, iss))

    def remove_issuer(self, name: str) -> Recorded:
        return self.submit(RemoveIssuer(name))

    def set_webhook(self, url: str, body_format: WebhookFormat | None = None) -> str:
        """Set the webhook and return its signing secret, which cannot be retrieved again.

        By default, `body_format` is detected from the path of `url`.
        """
        webhook = Webhook.from_url(url, body_format)
        self.call(integration_settings.set_webhook, self.sign(webhook.to_act()), webhook)
        return webhook.secret

    def remove_webhook(self) -> Recorded:
        return self.call(integration_settings.set_webhook, self.sign(SetWebhook()))


class _AsyncMethod[**P, R]:
    """Exposes an operation or a `make_blocking` method as a coroutine function."""

    def __init__(self, target: Operation[P, R] | Callable[Concatenate[Workspace, P], R]) -> None:
        self._target: Any = target
        self.__doc__ = target.__doc__

    def __get__(self, client: AsyncWorkspace, owner: type) -> Callable[P, Coroutine[Any, Any, R]]:
        if client is None:
            return self
        if isinstance(self._target, Operation):
            return partial(client.call, self._target)
        return partial(self._run_flow, client.sync)

    async def _run_flow(self, workspace: Workspace, /, *args: Any, **kwargs: Any) -> Any:
        return await run_flow_async(self._target.__wrapped__(workspace, *args, **kwargs))


class AsyncWorkspace:
    """The async `Workspace`. `call` invokes any operation, and `run` any other method."""

    outcome = _AsyncMethod(actions.record_outcome)
    await_hold = _AsyncMethod(actions.await_hold)
    ingest = _AsyncMethod(Workspace.ingest)
    recall = _AsyncMethod(memory.recall_beliefs)
    belief = _AsyncMethod(memory.get_belief)
    known_gaps = _AsyncMethod(memory.list_open_gaps)
    contradictions = _AsyncMethod(memory.list_contradictions)
    whoami = _AsyncMethod(integration_settings.get_identity)
    status = _AsyncMethod(ledger.get_status)
    await_change = _AsyncMethod(ledger.await_change)
    verify = _AsyncMethod(ledger.verify_ledger)
    timeline = _AsyncMethod(queries.get_timeline)
    explain = _AsyncMethod(queries.explain_entry)
    queue = _AsyncMethod(queries.get_queue)
    hold = _AsyncMethod(queries.get_hold)
    approve = _AsyncMethod(Workspace.approve)
    reject = _AsyncMethod(Workspace.reject)

    def __init__(self, sync: Workspace) -> None:
        self.sync, self.guard = sync, sync.guard

    @classmethod
    def open(
        cls,
        place: WorkspaceLocation = None,
        *,
        key: Signer | Source | None = None,
        token: str | None = None,
    ) -> Self:
        """Return a client. This is synchronous because the first call opens the connection."""
        return cls(Workspace.open(place, key=key, token=token))

    async def decide(self, request: Request) -> Verdict:
        return await self.sync.decide_async(request)

    async def decide_all(self, requests: Iterable[Request]) -> list[Verdict]:
        return [
            verdict
            for batch in iter_request_batches(requests)
            for verdict in await self.call(actions.decide_requests, batch)
        ]

    async def propose(self, batch: Mapping[str, Any] | Source) -> Plan:
        return await self.ingest(batch, apply=True)

    async def call[**P, R](
        self, operation: Operation[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        return await self.sync.call_async(operation, *args, **kwargs)

    async def run[**P, R](
        self, method: Callable[Concatenate[Workspace, P], R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Run `method` in a new thread: `await workspace.run(Workspace.add_agent, "scout")`."""
        cancellation, pool = Cancellation(), ThreadPoolExecutor(1)

        def run_method() -> R:
            with client_cancellation.set(cancellation):
                return method(self.sync, *args, **kwargs)

        try:
            return await asyncio.wrap_future(pool.submit(run_method))
        except asyncio.CancelledError:
            cancellation.cancel()
            raise
        finally:
            pool.shutdown(wait=False)

    async def close(self) -> None:
        await self.sync.transport.close_async()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def verify_workspace(
    location: WorkspaceLocation = None,
    evidence: Sequence[Evidence] = (),
    log_keys: Sequence[str] = (),
    *,
    views: bool = True,
    progress: ProgressCallback | None = None,
    key: Signer | None = None,
) -> Report:
    """Verify a workspace or an export, without starting a server. Only a remote one needs `key`."""

    directory = find_workspace_directory(location)
    if is_pin_directory(directory):
        with Workspace.open(directory, key=key) as remote:
            return remote.verify(tuple(evidence), tuple(log_keys), views)
    if not uses_server(directory):
        return verify_directory(directory, evidence, log_keys, views=views, progress=progress)
    with launch.connect_or_lock(directory) as server_or_lock:
        if isinstance(server_or_lock, WorkspaceLock):
            return verify_directory(directory, evidence, log_keys, views=views, progress=progress)
    with ThreadPoolExecutor(1) as pool, Workspace(UnixSocketTransport(directory)) as workspace:
        future = pool.submit(workspace.verify, tuple(evidence), tuple(log_keys), views)
        while progress and wait([future], _PROGRESS_INTERVAL_SECONDS).not_done:
            progress(workspace.status().checked)
        return future.result()
