# A small real model behind llama.cpp's OpenAI-compatible API. Exports TEST_MODEL_URL.
if [[ ! -x $cache/llama/bin/llama-server ]]; then
  command -v micromamba >/dev/null || { echo "llama.cpp is installed with micromamba; put it on PATH" >&2; exit 1; }
  micromamba create -y -q -p "$cache/llama" -c conda-forge 'llama.cpp=*=cpu*'
fi
if [[ ! -f $cache/smol.gguf ]]; then
  python3 -m venv "$scratch/convert"
  "$scratch/convert/bin/pip" install --quiet --disable-pip-version-check huggingface_hub gguf numpy
  # An inherited timeout of over 24 days overflows the HTTP client's poll() call.
  HF_HUB_ETAG_TIMEOUT=600 "$scratch/convert/bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct \
    --include '*.json' --include model.safetensors --local-dir "$scratch/smol"
  "$scratch/convert/bin/python" ../shared/interop/smol_to_gguf.py "$scratch/smol" "$cache/smol.part"
  mv "$cache/smol.part" "$cache/smol.gguf"
fi

model_port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
# One thread: llama.cpp's threads spin while they wait, and the tests need the other cores.
"$cache/llama/bin/llama-server" -m "$cache/smol.gguf" --host 127.0.0.1 --port "$model_port" \
  -c 4096 --parallel 1 --threads 1 >"$scratch/llama.log" 2>&1 &
model_pid=$!
at_exit+=("kill $model_pid")
model_deadline=$((SECONDS + 120))
until python3 -c "import urllib.request as u; u.urlopen('http://127.0.0.1:$model_port/health')" 2>/dev/null; do
  if ((SECONDS > model_deadline)) || ! kill -0 "$model_pid"; then
    cat "$scratch/llama.log"
    exit 1
  fi
  sleep 0.5
done
export TEST_MODEL_URL=http://127.0.0.1:$model_port/v1
