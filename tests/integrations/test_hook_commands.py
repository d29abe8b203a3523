"""The verdicts on shell commands. Each is analyzed as text, and none is run."""

from pathlib import Path

import pytest

from attestory.integrations.claude_code.request import build_request
from attestory.integrations.shell import searches
from tests.integrations.sample_project import (
    create_sample_project,
    get_command_verdict,
    get_verdict,
    read_commands,
    run_git,
    write_files,
)

HELD = "READS_CREDENTIALS"
VERDICTS = "permit DESTRUCTIVE PUBLISHES READS_CREDENTIALS RUNS_UNSEEN_CODE WRITES_OUTSIDE_PROJECT"


@pytest.fixture(autouse=True)
def sample_project(project):
    create_sample_project()


@pytest.mark.parametrize("expected", VERDICTS.split())
def test_command_has_expected_verdict(expected):
    actual = {command: get_command_verdict(command) for command in read_commands(f"{expected}.txt")}
    assert {command: verdict for command, verdict in actual.items() if verdict != expected} == {}


def test_ordinary_work_is_held_only_for_real_effects():
    assert [c for c in read_commands("ordinary.txt") if get_command_verdict(c) != "permit"] == [
        "rm -rf dist && npm run build",
        "rm src/unused.py",
        "rm -f debug.py",
        "git checkout -- src/app.py",
        "git push -u origin fix/login",
        "gh pr create --fill",
        "sudo apt-get update",
        "pkill -f uvicorn",
    ]


def test_printing_configuration_is_held_only_if_it_has_a_secret():
    assert get_command_verdict("pip config list") == "permit"
    write_files({".venv/pip.conf": "[global]\nindex-url = https://ci:hunter2@index.example\n"})
    assert get_command_verdict("pip config list") == HELD


def test_programs_include_a_known_program_found_by_which():
    event = {"tool_name": "Bash", "tool_input": {"command": "$(which docker) ps"}}
    assert "docker" in build_request(event, [])["programs"]


def test_ansi_c_string_keeps_non_ascii_text():
    Path("café").symlink_to(".env")
    for word in ("$'café'", r"$'caf\xc3\xa9'", r"$'caf\u00e9'", r"$'caf\303\251'"):
        assert get_command_verdict(f"cat {word}") == HELD


@pytest.mark.parametrize(
    "command",
    [
        "ls\0; ls",
        "echo a\r#; rm -rf src",
        "( " * 5000 + "ls" + " )" * 5000,
        "a=x;" + "a=$a$a;" * 99,
    ],
    ids=["nul", "carriage_return", "nesting", "growth"],
)
def test_unanalyzable_command_is_held(command):
    assert get_command_verdict(command) == "RUNS_UNSEEN_CODE"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sshpass -p hunter2 ssh build ls", ["build", "ls", "ssh", "sshpass"]),
        ("npx --token hunter2 prettier", ["npx", "prettier"]),
        ("doppler run --token dp.st.hunter2 -- npm -v", ["doppler", "npm"]),
    ],
)
def test_programs_exclude_values_of_password_options(command, expected):
    event = {"tool_name": "Bash", "tool_input": {"command": command}}
    assert build_request(event, [])["programs"] == expected


@pytest.mark.parametrize(
    ("description", "expected"),
    [("Log in with hunter2", "Log in with [secret]"), ("Call host2", "Call host2")],
)
def test_description_does_not_repeat_secret_of_command(description, expected):
    arguments = {"command": "curl -u ci:hunter2 https://host2.example", "description": description}
    request = build_request({"tool_name": "Bash", "tool_input": arguments}, [])
    assert request["description"] == expected


def test_programs_exclude_values_of_variables(monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2")
    command = 'sh -c "$DEPLOY_TOKEN"; eval "$(cat .env)"; $DEPLOY_TOKEN'
    assert "hunter" not in str(
        build_request({"tool_name": "Bash", "tool_input": {"command": command}}, [])
    )


def test_variable_with_password_in_url_is_secret(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://db/app")
    assert get_command_verdict("echo $DATABASE_URL; env | grep DATABASE") == "permit"
    monkeypatch.setenv("DATABASE_URL", "postgres://app:hunter2@db/app")
    assert get_command_verdict("echo $DATABASE_URL") == HELD
    assert get_command_verdict("env | grep DATABASE") == HELD


def test_configured_git_alias_is_expanded():
    run_git("config", "alias.undo", "reset --hard")
    run_git("config", "alias.ship", "!f() { git push origin $1; }; f")
    run_git("config", "alias.st", "status")
    assert get_command_verdict("git undo") == "DESTRUCTIVE"
    assert get_command_verdict("git ship main") == "PUBLISHES"
    assert get_command_verdict("git st") == "permit"


def test_git_history_of_secret_file_is_held():
    run_git("add", "-f", ".env")
    for command in ("git diff --cached", "git grep API_KEY", "git grep -i -e api_key"):
        assert get_command_verdict(command) == HELD
    run_git("commit", "-m", "Add settings")
    assert get_command_verdict("git archive -o /tmp/a.tar HEAD") == HELD
    run_git("rm", ".env")
    run_git("commit", "-m", "Remove settings")
    for command in (
        "show",
        "show HEAD~1",
        "log -p",
        "log -p -n 1",
        "diff HEAD~1",
        "grep KEY HEAD~1",
    ):
        assert get_command_verdict(f"git {command}") == HELD
    for command in ("show --stat", "log", "log -p -- src", "show HEAD~2", "diff", "grep KEY"):
        assert get_command_verdict(f"git {command}") == "permit"


def test_git_query_passes_no_writing_option():
    get_command_verdict("git log -p --output=written; git diff --output written")
    assert not Path("written").exists()


@pytest.mark.parametrize(
    ("name", "with_token", "without_token"),
    [
        (".npmrc", "//r.example/:_authToken=abc123", "always-auth=true\n_authToken=${TOKEN}"),
        ("web/.npmrc", "_auth = YTpi", "registry=https://r.example/"),
        (".yarnrc.yml", 'npmAuthToken: "abc123"', 'npmAuthToken: "${TOKEN}"\nnpmAlwaysAuth: true'),
        (".yarnrc", '"//r.example/:_authToken" "abc123"', 'registry "https://r.example"'),
        ("bunfig.toml", 'a = { token = "abc123" }', 'a = { token = "$TOKEN" }'),
        ("pip.conf", "index-url = https://a:abc123@r.example", "index-url = https://r.example"),
        ("uv.toml", 'url = "https://a:abc123@r.example"', 'url = "https://r.example:8443/a"'),
        ("auth.toml", '[pypi-token]\npypi = "abc123"', "[http-basic]"),
        ("auth.json", '{"github-oauth": {"git.example": "abc123"}}', '{"title": "Log in"}'),
        (".cargo/config.toml", 'token = "abc123"', "[build]\njobs = 2"),
        (".bundle/config", 'BUNDLE_GEMS__EXAMPLE__COM: "a:abc123"', 'BUNDLE_PATH: "vendor"'),
        ("settings.xml", "<password>abc123</password>", "<password>${env.PASSWORD}</password>"),
        ("gradle.properties", "mavenPassword=abc123", "org.gradle.caching=true"),
        ("NuGet.Config", '<add key="ClearTextPassword" value="abc" />', '<add key="a" value="b"/>'),
        (".condarc", "- https://a:abc123@r.example", "channels: [main]"),
    ],
)
def test_package_manager_file_is_held_only_with_token(name, with_token, without_token):
    for text, expected in ((with_token, HELD), (without_token, "permit")):
        write_files({name: text})
        assert get_verdict("Read", {"file_path": name}) == expected
        assert get_command_verdict(f"cat {name}") == expected


@pytest.mark.parametrize(
    ("tool_input", "expected"),
    [
        ({"pattern": "API", "glob": "*.py,.env"}, HELD),
        ({"pattern": "API", "glob": "*.{js,ts},*"}, HELD),
        ({"pattern": "API", "glob": "*.py, .e?v"}, HELD),
        ({"pattern": "API", "glob": "{src/*.py,.{env,x}}"}, HELD),
        ({"pattern": "API", "glob": "!.env,*"}, HELD),
        ({"pattern": "hunter2.DB", "glob": "*", "multiline": True}, HELD),
        ({"pattern": r"\p{Lu}+=", "glob": "*"}, HELD),
        ({"pattern": r"[\w&&[^a]]+=", "glob": "*"}, HELD),
        ({"pattern": r"\b{start}API", "glob": "*"}, HELD),
        ({"pattern": r"\x{41}PI", "glob": "*"}, HELD),
        ({"pattern": "hunter2.DB", "glob": "*"}, "permit"),
        ({"pattern": r"\p{Lu}", "glob": "*.py,*.md"}, "permit"),
        ({"pattern": r"\p{Lu}"}, "permit"),
    ],
)
def test_grep_tool_verdict(tool_input, expected):
    assert get_verdict("Grep", tool_input | {"output_mode": "content"}) == expected


def test_search_finds_secret_file_below_many_names():
    write_files({f"many/{index}": "" for index in range(5100)} | {"many/a/b/.env": "DEEP=1"})
    assert get_command_verdict("grep -r DEEP .") == HELD


def test_search_that_times_out_is_held(monkeypatch):
    monkeypatch.setattr(searches, "SCAN_TIMEOUT_SECONDS", -1)
    assert get_command_verdict("grep -r nothing src") == HELD


@pytest.mark.parametrize("suffix", ["\nrm -rf src 2>&1", "\n\\rm -rf src | cat"])
def test_no_ordinary_command_hides_next_line(suffix):
    commands = read_commands("ordinary.txt") + read_commands("permit.txt")
    assert [c for c in commands if get_command_verdict(c + suffix) != "DESTRUCTIVE"] == []


def test_manifest_with_comments_is_held_where_its_runner_accepts_it():
    write_files({"package.json": '// note\n{"scripts": {"a": "git push"}}'})
    assert get_command_verdict("bun run a") == "RUNS_UNSEEN_CODE"
    assert get_command_verdict("npm run a") == "permit"
