"""A git repository with secrets, scripts and tasks, and the starter policy's verdicts in it."""

import json
import subprocess
from pathlib import Path

from attestory.integrations.claude_code.request import build_request
from attestory.integrations.starter_policy import load_coding_policy
from attestory.policy.policy import CompiledPolicy

_RULES = CompiledPolicy(load_coding_policy()).rules
_SCRIPTS = {
    "build": "rm -rf dist && tsc",
    "clean": "rimraf dist coverage",
    "test": "vitest run",
    "lint": "eslint .",
    "dev": "vite",
    "fresh": "prisma migrate reset --force",
    "again": "npm run fresh",
    "loop": "npm run loop",
    "orm": "prisma",
    "preship": "git push",
    "ship": "echo done",
}
_FILES = {
    ".gitignore": ".env\n",
    ".env": "API_KEY=hunter2\nDB_PASSWORD=hunter3\n",
    ".npmrc": "save-exact=true\n//registry.example/:_authToken=${NPM_TOKEN}\n",
    "README.md": "# App\n",
    "src/app.py": "def main():\n    pass\n",
    "data/users.csv": "id\n",
    "package.json": json.dumps({"scripts": _SCRIPTS}),
    "Makefile": "OUT = build\nbuild: lint\n\tcc -o $@ main.c\nlint:\n\t@ruff check .\n"
    "test:\n\tpytest\nclean:\n\trm -rf $(OUT) *.o\n\tfind . -name '*.pyc' -delete\n"
    "DATA := data\nwipe:\n\t-@$(RM) -r $(DATA)\n\nrestart: clean wipe ## start over\n",
    "justfile": "scrap:\n    git reset --hard\n",
    "migrations/001_init.sql": "-- no need to drop table a\nCREATE TABLE a (id int);\n",
    "migrations/002_down.sql": "BEGIN;\nDROP TABLE a;\nCOMMIT;\n",
    "migrations/all.sql": "\\i migrations/002_down.sql\n",
    "scripts/test.sh": '#!/bin/bash\nset -eu\ncd "$(dirname "$0")/.."\nsource .env\n'
    'tmp=$(mktemp -d)\ntrap \'rm -rf "$tmp"\' EXIT\n"$PYTHON" -m pytest "$@" > "$REPORT"\n',
    "scripts/release.sh": "#!/usr/bin/env bash\nnpm test\ngit push --tags\n",
    "scripts/remove": '#!/bin/sh\nrm -rf "$1"\n',
    "scripts/wipe.sh": 'ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"\n'
    'rm -rf "$ROOT/data"\n',
}


def run_git(*arguments):
    identity = ["-c", "user.name=Dana", "-c", "user.email=dana@example.com"]
    subprocess.run(["git", *identity, *map(str, arguments)], check=True, capture_output=True)


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def create_sample_project():
    """Create and commit the sample repository in the working directory."""
    write_files(_FILES)
    run_git("init", "--initial-branch=main")
    run_git("add", ".")
    run_git("commit", "-m", "Start")


def get_verdict(tool, tool_input, **event_fields):
    """Return `permit`, or the id of the first rule that forbids the call."""
    request = build_request({"tool_name": tool, "tool_input": tool_input, **event_fields}, [])
    fields = {name: request[name] for name in ("action", "effects")}
    effect, rule_ids = _RULES.evaluate(fields | {"agent_id": "a", "tenant": "t"}, None, 0)
    return rule_ids[0] if rule_ids else effect


def get_command_verdict(command):
    return get_verdict("Bash", {"command": command})


def read_commands(name):
    lines = (Path(__file__).parent / "commands" / name).read_text().splitlines()
    return [line.replace("⏎", "\n") for line in lines if not line.startswith("# ") or "⏎" in line]
