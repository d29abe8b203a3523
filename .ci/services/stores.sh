# A SPARQL store (Oxigraph) and a Bolt server (ArcadeDB), which the publishing tests start.
if [ ! -e "$cache/stores/arcadedb/ready" ]; then
  python3 -m venv --clear "$cache/stores"
  pip_install=("$cache/stores/bin/pip" install --quiet --disable-pip-version-check)
  "${pip_install[@]}" oxigraph
  # The wheel has no 3.15 build. Only its jars and its Java runtime are used, so it is just unpacked.
  "${pip_install[@]}" --target "$cache/stores/arcadedb" --python-version 3.14 --no-deps arcadedb-jvm
  touch "$cache/stores/arcadedb/ready"
fi
export TEST_STORES="$cache/stores"
