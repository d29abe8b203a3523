"""Serve a workspace over HTTP on loopback."""

import ipaddress
import json
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from attestory import Workspace
from attestory.fixtures.scenario import REFUND_AGENT
from attestory.server.main import serve_network
from attestory.server.network_listener import NetworkListener


class LoopbackServer(ExitStack):
    def __init__(self, bank, address="127.0.0.1:0", **options):
        super().__init__()
        self.bank, network = bank, NetworkListener(address, **options)
        self.url, self.address = network.url, network.url.partition("//")[2]
        self.enter_context(serve_network(bank.owner.transport.engine, network))

    def connect_as_person(self, name):
        return self.enter_context(Workspace.open(self.url, key=self.bank.get_key(name)))

    def connect_as_agent(self, agent_id=REFUND_AGENT):
        return self.enter_context(Workspace.open(self.url, token=self.bank.tokens[agent_id]))

    def send_http(self, path, body=None, bearer=None, **headers):
        """Send a POST, or a GET if `body` is None. Return the status and decoded reply."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"authorization": f"Bearer {bearer}"} if bearer else {}
        content = json.dumps(body) if isinstance(body, dict) else body
        with closing(HTTPConnection(self.address)) as connection:
            connection.request("GET" if body is None else "POST", path, content, headers)
            reply = connection.getresponse()
            text = reply.read().decode()
            is_json = "json" in reply.headers["content-type"]
            return reply.status, json.loads(text) if is_json else text


def create_certificate(directory):
    """Write a self-signed certificate for 127.0.0.1 and its key. Return both paths."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "ledger.example")])
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed_certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem, files = serialization.Encoding.PEM, (directory / "cert.pem", directory / "cert.key")
    files[0].write_bytes(signed_certificate.public_bytes(pem))
    key_format = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    files[1].write_bytes(key.private_bytes(pem, *key_format))
    return files
