"""The server's TCP listener. An address other than loopback requires TLS."""

import re
import socket
import ssl
from pathlib import Path

lazy from cryptography import x509

from attestory.errors import BadInput, Unavailable
from attestory.urls import is_loopback, parse_url

DEFAULT_ADDRESS = "127.0.0.1:8477"
_MIN_METRICS_TOKEN_LENGTH = 16


class NetworkListener:
    """A bound TCP socket and its TLS settings. `proxy` is the URL of a TLS-terminating proxy."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        certificate: Path | None = None,
        key: Path | None = None,
        proxy: str | None = None,
        metrics_token: str | None = None,
    ) -> None:
        match = re.fullmatch(r"\[?([^\s\[\]]+?)\]?:(\d{1,5})", address.strip(), re.ASCII)
        if not match or int(match[2]) > 65535:
            raise BadInput(f"{address!r} is not HOST:PORT, such as {DEFAULT_ADDRESS}")
        if key and not certificate:
            raise BadInput("--tls-key needs --tls-cert")
        host, port = match[1], int(match[2])
        if not (is_loopback(host) or certificate or proxy):
            raise BadInput(
                f"{host} can be reached from other machines, so it needs --tls-cert and --tls-key, "
                "or --behind-proxy URL where a proxy provides TLS"
            )
        if metrics_token is not None and len(metrics_token) < _MIN_METRICS_TOKEN_LENGTH:
            raise BadInput(
                f"the metrics token needs at least {_MIN_METRICS_TOKEN_LENGTH} characters"
            )
        self.certificate, self.key, self.metrics_token = certificate, key, metrics_token
        self._host_names = _read_certificate_names(certificate, key) if certificate else []
        if proxy:
            self._host_names.append(parse_url(proxy).hostname or "")
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self.listener = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            reason = (error.strerror or "").partition(" (while")[0]
            raise Unavailable(f"cannot listen on {address}: {reason}; see --listen") from None
        url_host = f"[{host}]" if ":" in host else host
        self.url = f"http{'s' * bool(certificate)}://{url_host}:{self.listener.getsockname()[1]}"

    def is_server_host(self, host: str) -> bool:
        """Whether `host` names this server. A sign-in for another host is rejected for
        any ledger.
        """
        if not self._host_names:
            return is_loopback(host)
        return host in self._host_names or f"*.{host.partition('.')[2]}" in self._host_names


def _read_certificate_names(certificate: Path, key: Path | None) -> list[str]:

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, lambda: "")
        leaf_certificate = x509.load_pem_x509_certificates(certificate.read_bytes())[0]
        names = leaf_certificate.extensions.get_extension_for_class(
            x509.SubjectAlternativeName
        ).value
    except (OSError, ValueError) as error:
        raise BadInput(
            f"{certificate} and {key or 'the key in it'} must be a PEM certificate and its "
            f"unencrypted key: {error}"
        ) from None
    except x509.ExtensionNotFound:
        raise BadInput(f"{certificate} names no host; it needs a subjectAltName") from None
    return [str(name.value).lower() for name in names]
