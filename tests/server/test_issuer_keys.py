"""Key sets with unsupported keys, and the announcement of a key rotation."""

import json

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from attestory.authority.jwt_authentication import parse_key_set
from attestory.errors import BadInput
from attestory.fixtures.scenario import REFUND_AGENT
from tests.server.test_webhook import receiver

__all__ = ["receiver"]

ISS = "https://id.example"
OLD_KEY, NEW_KEY = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
OLD_JWK = ECAlgorithm.to_jwk(OLD_KEY.public_key(), as_dict=True) | {"kid": "old"}
NEW_JWK = ECAlgorithm.to_jwk(NEW_KEY.public_key(), as_dict=True) | {"kid": "new"}
UNSUPPORTED = [
    {"kty": "AKP", "alg": "ML-DSA-44", "pub": "AAAA"},
    {"kty": "OKP", "crv": "X25519", "x": "A" * 43},
    {"kty": ["EC"]},
    OLD_JWK | {"alg": "ECDH-ES"},
    OLD_JWK | {"x": "AAAA"},
    ECAlgorithm.to_jwk(ec.generate_private_key(ec.SECP256K1()).public_key(), as_dict=True),
    RSAAlgorithm.to_jwk(rsa.generate_private_key(65537, 1024).public_key(), as_dict=True),
]


def register_keys(bank, *keys):
    (path := bank.key_directory / "jwks.json").write_text(json.dumps({"keys": keys}))
    bank.owner.set_issuer("ci", path, "attestory", [REFUND_AGENT], ISS)


def sign_token(bank, key, key_id, **changes):
    claims = {
        "sub": REFUND_AGENT,
        "aud": "attestory",
        "iss": ISS,
        "exp": bank.now.timestamp() + 1e4,
    }
    headers = {"kid": key_id} if key_id else {}
    return jwt.encode(claims | changes, jwt.Key.load(key, "ES256"), headers=headers)


def test_unsupported_keys_are_skipped_and_named(bank, http_server, caplog):
    register_keys(bank, *UNSUPPORTED, NEW_JWK)
    assert http_server.send_http("/v1/whoami", {}, sign_token(bank, NEW_KEY, "new"))[0] == 200
    assert len(bank.owner.issuers()[0].keys) == 1
    assert caplog.text.count("skipped key") == len(UNSUPPORTED)


def test_set_without_usable_key_or_with_private_key_is_refused():
    with pytest.raises(BadInput, match="key 1: an RSA key needs at least 2,048 bits"):
        parse_key_set(json.dumps(UNSUPPORTED[-1]))
    with pytest.raises(BadInput, match="private"):
        parse_key_set(json.dumps({"keys": [NEW_JWK, UNSUPPORTED[0] | {"priv": "AAAA"}]}))


@pytest.mark.parametrize("key_id", ["new", "old", None])
def test_rotation_is_announced_until_new_key_is_registered(bank, http_server, receiver, key_id):
    register_keys(bank, OLD_JWK)
    bank.owner.set_webhook(receiver.url)
    receiver.statuses.put(200)
    token = sign_token(bank, NEW_KEY, key_id)
    status, reply = http_server.send_http("/v1/whoami", {}, token)
    assert status == 401
    assert "rotated its keys" in str(reply)
    event = json.loads(receiver.events.get(timeout=60)[1])
    assert (event["type"], event["data"]["issuer"]) == ("issuer.unknown_key", "ci")
    first_alerts = bank.owner.list_issuer_alerts()
    bank.advance_clock(seconds=60)
    http_server.send_http("/v1/whoami", {}, token)
    assert bank.owner.list_issuer_alerts() == first_alerts != {}
    register_keys(bank, NEW_JWK | {"kid": key_id or "new"})
    assert http_server.send_http("/v1/whoami", {}, token)[0] == 200
    assert bank.owner.list_issuer_alerts() == {}


def test_other_refused_tokens_raise_no_alert(bank, http_server):
    register_keys(bank, OLD_JWK)
    changes = [{"iss": "other"}, {"aud": "other"}, {"sub": "other"}, {"sub": 1}, {"exp": 1}]
    tokens = [sign_token(bank, NEW_KEY, "new", **change) for change in changes]
    tokens.append(sign_token(bank, OLD_KEY, "old", nbf=bank.now.timestamp() + 600))
    assert {http_server.send_http("/v1/whoami", {}, token)[0] for token in tokens} == {401}
    assert bank.owner.list_issuer_alerts() == {}
