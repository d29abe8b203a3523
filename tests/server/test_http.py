"""The HTTP API and its authentication."""

import json
import time
import tomllib
from pathlib import Path

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from prometheus_client.parser import text_string_to_metric_families

import attestory
from attestory.authority.sign_in import create_sign_in_token
from attestory.errors import BadInput, NotAllowed, Unauthenticated
from attestory.fixtures.scenario import REFUND_AGENT, load_example
from attestory.operations import OPERATIONS, ledger
from attestory.operations.access import Access
from attestory.server import authentication
from attestory.server.network_listener import NetworkListener
from tests.server.loopback_server import LoopbackServer


@pytest.fixture(autouse=True)
def no_rate_limit_delay(monkeypatch):
    monkeypatch.setattr(authentication, "THROTTLE_DELAY_SECONDS", 0)


def test_only_permit_returns_200(bank, http_server):
    token = bank.tokens[REFUND_AGENT]

    def post_action(body, bearer=token, path="/v1/actions"):
        status, reply = http_server.send_http(path, body, bearer)
        return status, reply.get("decision")

    assert post_action(load_example("request", request_id="h", amount_cents=46_000)) == (
        409,
        "HOLD",
    )
    assert post_action(load_example("request")) == (200, "PERMIT")
    assert post_action(load_example("request")) == (403, "DENY")
    assert post_action("{not json") == (403, "DENY")
    assert post_action(b"\xff") == (400, None)
    assert (
        post_action(load_example("request"), "att_wrong")
        == post_action(load_example("request"), None)
        == (401, "DENY")
    )
    assert post_action(load_example("request"), path="/v1/decide") == (400, None)
    assert post_action(load_example("request"), path="/v1/actions/") == (404, None)
    assert http_server.send_http("/v1/actions")[0] == 404
    batch = {"requests": [json.dumps(load_example("request", request_id="b", amount_cents=1))]}
    assert http_server.send_http("/v1/decide", batch, token)[1][0]["decision"] == "PERMIT"


def test_public_key_header_does_not_authenticate(bank, http_server):
    headers = {"attestory_key": bank.get_key("h-root").public}
    for name in OPERATIONS.keys() - {"decide"}:
        assert http_server.send_http(f"/v1/{name}", {}, **headers)[0] == 401, name
    assert http_server.send_http("/metrics", **headers)[0] == 401
    assert http_server.send_http("/sparql?query=ASK%7B%7D", **headers)[0] == 401
    with pytest.raises(NotAllowed, match="server's own machine"):
        http_server.connect_as_person("h-root").call(ledger.stop_server)


def test_unknown_callers_are_rate_limited_and_counted(bank, http_server):
    before, large_batch = bank.owner.status().size, {"requests": ["{}"] * 4000}
    for _ in range(3):
        assert {v["decision"] for v in http_server.send_http("/v1/decide", large_batch)[1]} == {
            "DENY"
        }
    assert http_server.send_http("/v1/decide", {"requests": ["x" * 100_000]})[0] == 401
    assert 100 <= bank.owner.status().size - before < 150
    assert bank.owner.transport.engine.denial_limiter.total_count == 12_000
    assert http_server.connect_as_agent().decide(load_example("request")).permitted


def test_sign_in_is_bound_to_ledger_host_and_time(bank, http_server):
    key, ledger_id, now = bank.get_key("h-kim"), bank.owner.status().ledger, int(time.time())

    def get_status(credential):
        return http_server.send_http("/v1/status", {}, credential)[0]

    class MismatchedKey:
        public, sign = key.public, bank.get_key("h-sam").sign

    assert get_status(create_sign_in_token(key, ledger_id, "localhost", now)) == 200
    assert get_status(create_sign_in_token(key, "0" * 64, "localhost", now)) == 401
    assert get_status(create_sign_in_token(key, ledger_id, "other.example", now)) == 401
    assert get_status(create_sign_in_token(key, ledger_id, "localhost", now - 3600)) == 401
    assert get_status(create_sign_in_token(key, ledger_id, "localhost", now + 3600)) == 401
    assert (
        get_status(create_sign_in_token(MismatchedKey, ledger_id, "localhost", now))
        == get_status("attp_!")
        == 401
    )


def test_removed_person_and_replaced_key_are_rejected_immediately(bank, http_server):
    kim, sam = http_server.connect_as_person("h-kim"), http_server.connect_as_person("h-sam")
    assert (kim.status().me.name, sam.status().me.name) == ("h-kim", "h-sam")
    bank.owner.remove_person("h-kim")
    bank.owner.replace_key("h-sam", bank.get_key("new").public)
    for person in (kim, sam):
        with pytest.raises(Unauthenticated):
            person.status()
    assert http_server.connect_as_person("new").whoami().person.name == "h-sam"


def test_non_loopback_address_needs_tls_or_proxy():
    with pytest.raises(BadInput, match="--tls-cert"):
        NetworkListener("0.0.0.0:0")
    with pytest.raises(BadInput, match="use https"):
        attestory.Workspace.open("http://ledger.example")
    proxied = NetworkListener("127.0.0.1:0", proxy="https://Ledger.example/gate")
    proxied.listener.close()
    assert proxied.is_server_host("ledger.example") and not proxied.is_server_host("localhost")


@pytest.mark.parametrize("algorithm", ["ES256", "RS256"])
def test_jwt_authenticates_while_issuer_is_trusted(bank, http_server, tmp_path, algorithm):
    is_ec = algorithm == "ES256"
    key = (
        ec.generate_private_key(ec.SECP256R1()) if is_ec else rsa.generate_private_key(65537, 2048)
    )
    to_jwk, file = jwt.get_algorithm_by_name(algorithm).to_jwk, tmp_path / "keys.json"
    issuer_arguments = (
        "spire",
        file,
        "attestory",
        ["spiffe://acme.example/*"],
        "https://id.example",
    )
    file.write_text(to_jwk(key))
    with pytest.raises(BadInput, match="private"):
        bank.owner.set_issuer(*issuer_arguments)
    public = to_jwk(key.public_key(), as_dict=True) | {"use": "jwt-svid", "kid": "1"}
    file.write_text(json.dumps({"keys": [{"use": "x509-svid"}, public]}))
    http_server.connect_as_person("h-root").set_issuer(*issuer_arguments)
    bank.add_agent("outsider", "bank-a")
    now = int(bank.now.timestamp())

    def make_token(signer=key, signing_algorithm=algorithm, **changes):
        claims = {
            "sub": REFUND_AGENT,
            "aud": ["attestory"],
            "iss": issuer_arguments[-1],
            "exp": now + 60,
        }
        signing_key = signer and jwt.Key.load(signer, signing_algorithm)
        return jwt.encode(
            {k: v for k, v in (claims | changes).items() if v}, signing_key, signing_algorithm
        )

    def get_status(token):
        return http_server.send_http("/v1/whoami", {}, token)[0]

    valid_token, long_lived_token = make_token(), make_token(exp=now + 600)
    assert http_server.send_http("/v1/actions", load_example("request"), valid_token)[0] == 200
    invalid_claims = [
        {"aud": "x"},
        {"iss": "x"},
        {"exp": None},
        {"exp": "soon"},
        {"nbf": now + 600},
    ]
    invalid_claims += [{"sub": "outsider"}, {"sub": "spiffe://acme.example/unknown"}]
    forged = [make_token(None, "none"), make_token("k" * 32, "HS256"), "a.b.c"]
    forged.append(make_token(ec.generate_private_key(ec.SECP256R1()), "ES256"))
    assert {
        get_status(invalid_token)
        for invalid_token in [*(make_token(**change) for change in invalid_claims), *forged]
    } == {401}
    bank.advance_clock(seconds=61)
    assert (get_status(valid_token), get_status(long_lived_token)) == (401, 200)
    bank.owner.remove_issuer("spire")
    assert get_status(long_lived_token) == 401
    assert bank.owner.verify().state == "verified"


def test_health_readiness_and_metrics(bank):
    (
        bank.request_refund(amount_cents=46_000),
        bank.request_refund(),
        bank.request_refund(currency="EUR"),
    )
    bank.advance_clock(seconds=90)
    with LoopbackServer(bank, metrics_token="s" * 20) as http_server:
        assert (http_server.send_http("/healthz")[0], http_server.send_http("/readyz")[0]) == (
            200,
            200,
        )
        assert http_server.send_http("/metrics", bearer=bank.tokens[REFUND_AGENT])[0] == 401
        assert (
            http_server.send_http(
                "/metrics", bearer=http_server.connect_as_person("h-sam").sign_in()
            )[0]
            == 403
        )
        assert http_server.send_http("/v1/status", {}, "s" * 20)[0] == 401
        families = text_string_to_metric_families(
            http_server.send_http("/metrics", bearer="s" * 20)[1]
        )
    samples = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert [samples["attestory_verdicts_total", v] for v in ("PERMIT", "DENY", "HOLD")] == [1, 1, 1]
    assert samples["attestory_oldest_hold_age_seconds",] == 90
    assert samples["attestory_unanchored_entries",] == bank.owner.status().size
    assert (samples["attestory_trust", "verified"], samples["attestory_trust", "invalidated"]) == (
        1,
        0,
    )


def test_sparql_rejects_malformed_as_of(http_server):
    bearer = http_server.connect_as_person("h-kim").sign_in()
    statuses = {"as-of=@3": 200, "as_of=@3": 400, "asOf=@3": 400, "as-of=": 400}
    for parameter, status in statuses.items():
        assert (
            http_server.send_http(f"/sparql?query=ASK%7B%7D&{parameter}", bearer=bearer)[0]
            == status
        ), parameter


def test_openapi_lists_every_served_operation(http_server):
    status, document = http_server.send_http("/openapi.json")
    public = {f"/v1/{name}" for name, op in OPERATIONS.items() if op.access is not Access.LOCAL}
    assert status == 200 and public < document["paths"].keys()
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert document["info"]["version"] == project["version"]
