"""Read and write RDF files."""

import re
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import IO, Literal

lazy import pyoxigraph as ox

from attestory.errors import BadInput
from attestory.graph import terms
from attestory.graph.sandbox import Sandbox
from attestory.parsing.input_files import Source, prefix_errors, read_text

RdfFormat = Literal["trig", "nquads", "jsonld"]

_INPUT_EXTENSIONS = ("ttl", "trig", "nt", "nq", "jsonld", "json")
_OUTPUT_FORMATS: dict[str, RdfFormat] = {".trig": "trig", ".nq": "nquads", ".jsonld": "jsonld"}
_BLANK_NODE_PATTERN = re.compile(r"^_:(\w+)(?= )|(?<=> )_:(\w+)(?= \.$)", re.MULTILINE)


def infer_format(path: Source) -> RdfFormat:
    if rdf_format := _OUTPUT_FORMATS.get(Path(path).suffix.lower()):
        return rdf_format
    raise BadInput(
        f"{path}: use one of the extensions {', '.join(_OUTPUT_FORMATS)}, or pass --format"
    )


def read_triples(source: Source, ledger: str) -> str:
    """Read `source` as N-Triples. Turtle and TriG may use the predefined query prefixes."""
    extension = "ttl" if str(source) == "-" else Path(source).suffix.lower()[1:]
    if extension not in _INPUT_EXTENSIONS:
        raise BadInput(f"{source}: the name must end in one of .{', .'.join(_INPUT_EXTENSIONS)}")
    text = read_text(source)
    if extension in ("ttl", "trig"):  # on the first line, to preserve line numbers in errors
        text = (
            "".join(f"PREFIX {name}: <{iri}> " for name, iri in terms.get_prefixes(ledger).items())
            + text
        )
    with prefix_errors(source), closing(Sandbox()) as sandbox:
        return sandbox.convert_to_ntriples(
            text.encode(), "jsonld" if extension == "json" else extension
        )


def skolemize_blank_nodes(triples: str, ledger: str) -> str:
    """Replace each blank node with an IRI made from the parser's random label for it."""
    return _BLANK_NODE_PATTERN.sub(
        lambda blank: f"<{terms.get_base_iri(ledger)}blank:{blank[1] or blank[2]}>", triples
    )


def write_quads(parts: Iterable[str], file: IO[bytes], format: RdfFormat, ledger: str) -> None:
    """Write `parts`, each N-Quads text, to `file`. Only one part is in memory at a time."""

    if format == "nquads":
        file.writelines(part.encode() for part in parts)
        return
    quads = (quad for part in parts for quad in ox.parse(part, ox.RdfFormat.N_QUADS, lenient=True))
    if format == "trig":
        ox.serialize(quads, file, ox.RdfFormat.TRIG, prefixes=terms.get_prefixes(ledger))
    else:
        ox.serialize(quads, file, ox.RdfFormat.JSON_LD)
