"""Publish the RDF projection to a store that implements the SPARQL 1.1 Protocol."""

import re
from base64 import b64encode
from http.client import HTTPException
from itertools import groupby

import msgspec
import pyoxigraph

from attestory.errors import Unavailable
from attestory.graph.projection import project_entry
from attestory.ledger.entry import Line
from attestory.publish.target import ProgressMark, TargetAddress, get_credentials
from attestory.urls import create_connection, parse_url

_TIMEOUT_SECONDS = 300
_MARK = "<urn:attestory:published>"


class SparqlTarget:
    BATCH_SIZE = 500

    def __init__(self, address: TargetAddress, ledger: str) -> None:
        self._update_url, self._ledger = address.place, ledger
        self._query_url = address.detail or re.sub(r"/update/?$", "/query", address.place)
        self._iri = f"<urn:attestory:published:{ledger}>"

    def read_mark(self) -> ProgressMark | None:
        query = f"SELECT ?mark WHERE {{ GRAPH {self._iri} {{ {self._iri} {_MARK} ?mark }} }}"
        try:
            rows = msgspec.json.decode(_post_request(self._query_url, "query", query))["results"][
                "bindings"
            ]
            marks = [msgspec.json.decode(row["mark"]["value"], type=ProgressMark) for row in rows]
        except msgspec.DecodeError, LookupError, TypeError:
            raise Unavailable(f"{self._query_url} is not a SPARQL endpoint; pass --query") from None
        return min(marks, key=lambda mark: mark.size, default=None)

    def write(self, lines: list[Line], mark: ProgressMark) -> None:
        text = "".join(project_entry(seq, line, self._ledger) for seq, line in lines)
        quads = pyoxigraph.parse(text, pyoxigraph.RdfFormat.N_QUADS)
        graphs = (
            f"GRAPH {name} {{\n" + "".join(f"{quad.triple} .\n" for quad in members) + "}\n"
            for name, members in groupby(quads, lambda quad: quad.graph_name)
        )
        literal = pyoxigraph.Literal(msgspec.json.encode(mark).decode())
        update = (
            f"INSERT DATA {{\n{_escape_unicode_sequences(''.join(graphs))}}} ;\n"
            f"DELETE WHERE {{ GRAPH {self._iri} {{ ?s ?p ?o }} }} ;\n"
            f"INSERT DATA {{ GRAPH {self._iri} {{ {self._iri} {_MARK} {literal} }} }}"
        )
        _post_request(self._update_url, "update", update)

    def close(self) -> None:
        """Do nothing: each request uses its own connection."""


def _escape_unicode_sequences(text: str) -> str:
    r"""SPARQL 1.1 expands \u escapes before it parses, even after an escaped backslash.

    Stored text such as `\u0022` could then close its string. So that `u` is itself escaped.
    """
    return re.sub(
        r"\\\\([uU])?", lambda match: "\\\\" + (f"\\u{ord(match[1]):04X}" if match[1] else ""), text
    )


def _post_request(url: str, operation: str, text: str) -> bytes:
    """POST `text` to `url`. Redirects are not followed, so the password reaches no other host."""
    parts = parse_url(url)
    headers = {
        "Content-Type": f"application/sparql-{operation}",
        "Accept": "application/sparql-results+json, */*;q=0.1",
    }
    if auth := get_credentials():
        headers["Authorization"] = f"Basic {b64encode(':'.join(auth).encode()).decode()}"
    connection = create_connection(parts, None, _TIMEOUT_SECONDS)
    try:
        connection.request(
            "POST", parts._replace(scheme="", netloc="").geturl() or "/", text.encode(), headers
        )
        response = connection.getresponse()
        body = response.read()
    except (OSError, HTTPException) as error:
        raise Unavailable(f"cannot reach {url}: {error}") from None
    finally:
        connection.close()
    if response.status >= 300:
        raise Unavailable(
            f"{url} answered {response.status}: {body[:300].decode(errors='replace')}"
        )
    return body
