"""The child process that stores a graph and runs queries. `sandbox` starts it as a script.

pyoxigraph cannot be cancelled, overflows its stack on deep nesting, and fetches the URLs in a
query. It therefore runs here, where SIGALRM terminates it and no file or socket can be opened.
"""

import io
import os
import re
import resource
import signal
import sys
from itertools import islice
from typing import Any
from urllib.parse import unquote

import msgspec
import pyoxigraph as ox

_MAX_REPLY_BYTES = 256 * 2**20
_TYPES_WITH_VALUE = {ox.NamedNode, ox.Literal}
_INTEGER = ox.NamedNode("http://www.w3.org/2001/XMLSchema#integer")
# Comments, IRIs, strings and names are matched so that only the keyword is left to capture.
_FROM_CLAUSE_PATTERN = re.compile(
    r"""\#[^\r\n]* | <[^\s<>]*> | (\"\"\"|'''|"|')(?:\\.|.)*?\1 | [?$@]\w+
        | (FROM(?:NAMED)?)(?![\w:.-]) | (?:[\w:.-]|\\.)+""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


class _ReplyBuffer(io.BytesIO):
    def write(self, content: Any) -> int:
        if self.tell() > _MAX_REPLY_BYTES:
            raise ValueError(f"the result exceeds {_MAX_REPLY_BYTES // 2**20} MiB; add a LIMIT")
        return super().write(content)


def _to_text_row(row: Any) -> list[Any]:
    return [term.value if type(term) in _TYPES_WITH_VALUE else term and str(term) for term in row]


def _to_plain_value(term: Any) -> Any:
    """Convert an integer literal to int, and a node to its id: its IRI after the last colon."""
    if type(term) is ox.NamedNode:
        return unquote(term.value.rpartition(":")[2])
    return term and (int(term.value) if term.datatype == _INTEGER else term.value)


def _to_plain_row(row: Any) -> list[Any]:
    return list(map(_to_plain_value, row))


def _write_rows(result: Any, plain: bool, reply: _ReplyBuffer) -> None:
    """Each line is a JSON array of rows. The first row names the columns."""
    if isinstance(result, ox.QueryBoolean):
        columns, result = ["answer"], [[ox.Literal(bool(result))]]
    elif isinstance(result, ox.QueryTriples):
        columns = ["subject", "predicate", "object"]
    else:
        columns = [variable.value for variable in result.variables]
    batch, rows = [columns], map(_to_plain_row if plain else _to_text_row, result)
    while batch:
        reply.write(msgspec.json.encode(batch) + b"\n")
        batch = list(islice(rows, 256))


def _run_query(store: ox.Store, query: str, request: dict[str, Any], reply: _ReplyBuffer) -> str:
    dataset: dict[str, Any] = {}
    if request["default_graphs"] or request["named_graphs"]:
        dataset["default_graph"] = list(map(ox.NamedNode, request["default_graphs"]))
        dataset["named_graphs"] = list(map(ox.NamedNode, request["named_graphs"]))
    elif not any(token[2] for token in _FROM_CLAUSE_PATTERN.finditer(query)):
        dataset["use_default_graph_as_union"] = True  # which would override a FROM
    result = store.query(query, prefixes=request["prefixes"], **dataset)
    if isinstance(result, ox.QueryTriples):
        if media_type := request["graph_media"]:
            result.serialize(reply, ox.RdfFormat.from_media_type(media_type))
            return str(media_type)
    elif media_type := request["table_media"]:
        result.serialize(reply, ox.QueryResultsFormat.from_media_type(media_type))
        return str(media_type)
    _write_rows(result, request["plain"], reply)
    return ""


def _convert_to_ntriples(content: bytes, extension: str, reply: _ReplyBuffer) -> str:
    quads = ox.parse(content, ox.RdfFormat.from_extension(extension), rename_blank_nodes=True)
    ox.serialize(dict.fromkeys(quad.triple for quad in quads), reply, ox.RdfFormat.N_TRIPLES)
    return ""


def _handle_request(store: ox.Store, request: dict[str, Any], content: bytes) -> None:
    reply, media_type, problem = _ReplyBuffer(), "", None
    try:
        if request["do"] == "query":
            media_type = _run_query(store, content.decode(), request, reply)
        else:
            media_type = _convert_to_ntriples(content, request["extension"], reply)
    except (SyntaxError, ValueError, RuntimeError) as error:
        problem = str(error)
    except OSError:
        problem = "it names a remote service, and a query may not fetch a URL"
    signal.alarm(0)
    content = b"" if problem else reply.getvalue()
    header = msgspec.json.encode({"media": media_type, "problem": problem, "length": len(content)})
    sys.stdout.buffer.write(header + b"\n")
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def main(memory_limit_bytes: int, idle_seconds: int) -> None:
    store = ox.Store()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # terminates the process, even in native code
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit_bytes, memory_limit_bytes))
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))
    while True:
        signal.alarm(idle_seconds)
        if not (line := sys.stdin.buffer.readline()):
            signal.raise_signal(signal.SIGALRM)  # much faster than freeing the graph
        request = msgspec.json.decode(line)
        content = sys.stdin.buffer.read(request["length"])
        if request["do"] == "load":
            store.load(content, ox.RdfFormat.N_QUADS, lenient=True)
        elif request["do"] == "drop":
            for graph in content.decode().split():
                store.remove_graph(ox.NamedNode(graph))
        else:
            signal.setitimer(signal.ITIMER_REAL, request["seconds"])
            _handle_request(store, request, content)


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except MemoryError:
        os.abort()  # as pyoxigraph does
