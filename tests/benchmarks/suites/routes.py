"""Every HTTP route and MCP tool, on the demo and on a large one with 100,000 beliefs.

Each figure is the slowest of the calls made to that route, and no call repeats an earlier one.
"""

import asyncio
import os
import secrets
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from mcp import Client, StdioServerParameters

from attestory import Workspace
from attestory.authority.agents import GrantAgent
from attestory.errors import Conflict
from attestory.fixtures.demo.bank import CHAT_AGENT, build_case_record, build_refund_request
from attestory.fixtures.demo.sales import RESIDENCY_GAP
from attestory.operations import OPERATIONS, ledger, ledger_keys
from attestory.paths import get_workspace_key_path
from attestory.policy.records import SetRecords
from tests.benchmarks.harness import ATTESTORY, Measurement, measure_seconds
from tests.benchmarks.suites.commands import create_belief_workspace
from tests.benchmarks.suites.http import run_server
from tests.memory.helpers import make_batch, make_note

FULL_SCAN_OPERATIONS = {"verify", "rebuild", "replay", "whole_graph", "breakages"}
"""Operations that scan the full ledger or all of memory, and so have no latency target."""
UNTIMED = {"adopt", "stop"}
"""Operations that need a second workspace or stop this one."""
COUNT_QUERY = "SELECT (COUNT(*) AS ?n) { ?s ?p ?o }"
NARROW_FILTER = "mandate:mandate-420"


def instrument_workspace(workspace, durations):
    """Wrap `workspace.call` to append each operation's duration to `durations`."""
    call = workspace.call

    def call_and_time(operation, *arguments, **keywords):
        start = time.perf_counter()
        try:
            return call(operation, *arguments, **keywords)
        finally:
            durations[operation.name].append(time.perf_counter() - start)

    workspace.call = call_and_time
    return workspace


def call_audit_routes(person, size):
    def call(name, *arguments, **keywords):
        return person.call(OPERATIONS[name], *arguments, **keywords)

    for as_of in (None, f"@{size * 7 // 8}"):
        for name in ("moment", "people", "agents", "mandates", "policy", "records", "issuers"):
            call(name, as_of=as_of)
        for filter_text in (
            "",
            "verdict:deny reason:AMOUNT*",
            "agent:chat currency:USD amount:100..200",
        ):
            call("timeline", filter_text, as_of)
            call("step", size // 2, -3, filter_text, as_of)
            call("histogram", 100, filter_text, as_of)
            call("breakdown", filter_text, as_of)
        call("explain", f"@{size // 3}", as_of)
        call("checkpoint", as_of)
        call("question", "denials-by-reason", as_of=as_of)
        call("queue", as_of=as_of)
    call("compare", f"@{size // 2}")
    call("dependents", size // 4, size // 4 + 10)
    call("prove", size // 5)
    call("lines", size // 2, size)
    call("await_change", 0)
    for name in ("status", "whoami", "questions", "anchors", "webhook", "manifest"):
        call(name)
    call("sparql", COUNT_QUERY, NARROW_FILTER)
    call("graphs", "verdict:deny", offset=size // 100)
    call("bundle", NARROW_FILTER)
    for name in ("replay", "rebuild", "verify"):
        call(name)


def call_memory_routes(person, size):
    for as_of in (None, f"@{size - 10}"):
        for name in ("contradictions", "aliases", "gaps", "known_gaps", "schemas"):
            person.call(OPERATIONS[name], as_of=as_of)
        person.recall("budget", as_of=as_of)
        person.recall(kind="company", as_of=as_of)
        person.belief("company:Globex", as_of=as_of)
        person.subgraph("What do we know of Globex?", as_of=as_of)
    person.gap(RESIDENCY_GAP)
    person.promotion(RESIDENCY_GAP, "need.residency", "Need")
    person.call(OPERATIONS["familiar"], ("Globex Inc", "Initech"))
    person.list_issuer_alerts()
    person.call(OPERATIONS["whole_graph"])
    person.breakages(person.schemas()[0])
    person.propose(
        make_batch(make_note(f"t{secrets.token_hex(4)}", "They asked for a second site."))
    )


def call_gate_routes(person, agent):
    name = f"case-{secrets.token_hex(4)}"
    person.submit(act := SetRecords("bank-a", "case", {name: build_case_record("cust-1", 900_000)}))
    person.submit_all([act])
    person.rehearse(act)
    permit = agent.decide(build_refund_request(f"{name}-a", name, "cust-1", 1200))
    assert permit.permitted, permit
    agent.call(OPERATIONS["is_permit_current"], f"{name}-a")
    agent.outcome(f"{name}-a", "failed")
    person.release(permit.seq, "it failed")
    held = agent.decide(build_refund_request(f"{name}-b", name, "cust-1", 47_000))
    person.hold(held.hold)
    person.reject(held.hold, "not this one")
    assert agent.await_hold(held.hold).state == "rejected"


@contextmanager
def run_webhook_receiver():
    class AcceptingHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), AcceptingHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def call_admin_routes(person, local, temp_path):
    with run_webhook_receiver() as url:
        person.set_webhook(url)
        person.try_webhook()
        person.remove_webhook()
    (triples := temp_path.with_suffix(".nt")).write_text('<urn:x:a> <urn:x:note> "b" .\n')
    person.enrich(triples)
    local.add_anchor(str(temp_path), "timed")
    person.publish_anchors()
    local.remove_anchor("timed")
    local.rotate()
    with suppress(Conflict):
        local.call(ledger_keys.prepare_adoption)


def call_get_routes(url, bearer, durations):
    sparql = f"/sparql?{urlencode({'query': COUNT_QUERY, 'filter': 'request:req-001'})}"
    for path in ("/healthz", "/readyz", "/v1/hello", "/openapi.json", "/metrics", sparql):
        request = Request(url + path, headers={"authorization": f"Bearer {bearer}"})
        durations[f"GET {path.partition('?')[0]}"].append(
            measure_seconds(lambda request=request: urlopen(request).read())
        )


async def call_mcp_tools(directory, token, durations):
    command = ["mcp", "-w", str(directory)]
    env = os.environ | {"ATTESTORY_TOKEN": token}
    new_note = make_note(f"t{secrets.token_hex(4)}", "They want a call in May.")
    calls = {
        "propose": {"source": "a call", "scope": "Harbour", "nodes": {"note": [new_note]}},
        "recall": {"text": "rollout division"},
        "explain": {"id": f"note:{new_note['tag']}"},
        "known_gaps": {},
        "subgraph": {"question": "Who signs for Acme?"},
    }
    async with Client(StdioServerParameters(command=ATTESTORY, args=command, env=env)) as client:
        assert {tool.name for tool in (await client.list_tools()).tools} == set(calls)
        for name, arguments in calls.items():
            start = time.perf_counter()
            result = await client.call_tool(name, arguments)
            durations[f"MCP {name}"].append(time.perf_counter() - start)
            assert not result.is_error, result


def measure_routes(directory):
    """Return the maximum seconds for each route and tool."""
    durations, key, agent_id = (
        defaultdict(list),
        get_workspace_key_path(directory),
        f"agent/{secrets.token_hex(4)}",
    )
    with (
        run_server(directory) as url,
        Workspace.open(directory) as local,
        Workspace.open(url, key=key) as person,
    ):
        size = local.call(ledger.verify_ledger).entries
        agent = person.acting_as(token=local.rotate_token(CHAT_AGENT))
        token = local.add_agent(agent_id)
        local.submit(GrantAgent(agent_id, "memory"))
        for workspace in (local, person, agent):
            instrument_workspace(workspace, durations)
        call_gate_routes(person, agent)
        call_memory_routes(person, size)
        call_audit_routes(person, size)
        call_admin_routes(
            person, local, directory.with_name(f"{directory.name}-{secrets.token_hex(4)}")
        )
        call_get_routes(url, person.sign_in(), durations)
        asyncio.run(call_mcp_tools(directory, token, durations))
    assert set(OPERATIONS) - set(durations) == UNTIMED, set(OPERATIONS) - set(durations)
    return {name: max(samples) for name, samples in durations.items()}


def run_suite(bench):
    small_seconds, large_seconds = (
        measure_routes(bench.get_demo(1200)),
        measure_routes(create_belief_workspace(bench)),
    )
    for name in sorted(large_seconds, key=large_seconds.get, reverse=True):
        goal, note = (
            None if name in FULL_SCAN_OPERATIONS else 1000,
            f"{small_seconds[name] * 1e3:.0f} ms small",
        )
        yield Measurement(name, large_seconds[name] * 1e3, "ms", at_most=goal, note=note)
