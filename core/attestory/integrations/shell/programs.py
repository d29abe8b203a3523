"""The effects of well-known programs. Patterns are matched against `join_arguments` output."""

import re

from attestory.integrations.shell.databases import TOOL_NAMES


def _split_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHELLS = _split_names("sh bash zsh dash ksh fish ash")
INTERPRETERS = _split_names("python pypy node deno bun ruby perl php osascript")
BUILTINS = _split_names(
    "eval trap alias source . cd pushd popd read mapfile readarray getopts unset set shift echo "
    "printf printenv export declare typeset local readonly :"
)
"""These change the shell's state or print their arguments. `printenv` is handled as one."""
PRIVILEGE_ESCALATORS = _split_names("sudo doas su pkexec")
SCRIPT_RUNNERS = _split_names("ssh su watch flock parallel concurrently nix-shell script hyperfine")
"""These take a command as one argument."""
RUNNERS = (
    PRIVILEGE_ESCALATORS
    | SCRIPT_RUNNERS
    | _split_names(
        "env command builtin exec nohup nice ionice timeout stdbuf setsid xargs busybox "
        "time npx pnpx "
        "bunx uvx caffeinate strace dotenv cross-env env-cmd xvfb-run chronic unbuffer "
        "sshpass gosu "
        "chroot runuser taskset corepack sail ddev lando"
    )
)
"""These run the command that their arguments name."""
SUBCOMMAND_RUNNERS = _split_names(
    "uv poetry pipenv pdm hatch pipx conda mamba micromamba pixi rye bundle pnpm npm "
    "yarn bun docker "
    "docker-compose podman kubectl oc heroku railway fly flyctl doppler mise asdf direnv"
)
"""So do these, after `run`, `exec` and the like."""

METADATA_READERS = _split_names(
    "ls stat file test [ [[ du tree wc realpath readlink basename dirname cd pushd which type find "
    "sha256sum md5sum shasum mkdir cp rsync touch chmod chown tee rm"
)
"""These neither print nor change a named file, except as `file_access.py` determines."""
READERS = _split_names("cat head tail less more bat nl tac cut diff cmp base64 strings od hexdump")
FILTERS = _split_names("sed awk jq")
"""Readers whose first operand is a program."""
GREPS = _split_names("grep egrep fgrep rg ag ack")
ARCHIVERS = _split_names("tar zip rsync 7z")
TREE_READERS = _split_names("cp scp diff")
"""These read a directory tree when given a recursive option."""
OUTPUT_OPTIONS = {"curl": ["-o", "--output"], "wget": ["-O"], "tar": ["-C"], "unzip": ["-d"]}
DELETERS = _split_names("rm unlink shred srm trash rimraf")
WRITERS = _split_names("tee touch mkdir rmdir truncate chmod chown chgrp patch")
COPIERS = _split_names("cp mv ln install rsync")
TEXT_FILTERS = (
    READERS | FILTERS | GREPS | _split_names("sort uniq tr rev xxd column fold paste envsubst")
)
"""These may print what they read."""
TEXT_PROGRAMS = (
    BUILTINS
    | METADATA_READERS
    | TEXT_FILTERS
    | WRITERS
    | COPIERS
    | DELETERS
    | _split_names("git gh glab vi vim nano code open")
)
"""To these, an argument such as `db:reset` is text or a file name, and is not run."""

_GIT_OPTIONS = r"^(?:(?:-[Cc]|--git-dir|--work-tree) \S+ |-\S+ )*+"
GIT_METADATA_PATTERN = _GIT_OPTIONS + (
    r"(?:status|commit|reset|ls-files|check-ignore|log(?!.* -p )"
    r"|rm (?:.* )?--cached|restore --staged(?!.* (?:--worktree|-W) )) "
)
GIT_READ_PATTERN = _GIT_OPTIONS + r"(?:add|diff|log|show|blame|cat-file) "
_NOT_DRY_RUN = r"(?!.*(?:--dry-run|--help) )"
_AFTER_OPTIONS = rf"^{_NOT_DRY_RUN}(?:-\S+ (?:[^-]\S* )??)*?"
_ANY_ARGUMENTS = ""

_PATTERNS_BY_EFFECT = {
    "deletes": {
        "truncate": _ANY_ARGUMENTS,
        "rsync": r"--delete|--remove-source",
        "tar": r"--remove-files ",
        "zip": r"(?:^| )(?:-[a-zA-Z]*m[a-zA-Z]*|--move) ",
        "docker podman docker-compose": r"\b(?:prune|volume rm)\b|\bdown .*(?:-v|--volumes)\b",
        "gh": r"^\S+ delete|(?:-X|--method) ?DELETE",
        "curl": r"(?:-X|--request) ?DELETE",
    },
    "discards_work": {
        "hg sl": _AFTER_OPTIONS + r"(?:revert|purge|strip|(?:update|up) (?:.* )?(?:-C|--clean)) ",
        "svn": _AFTER_OPTIONS + "revert ",
        "jj": _AFTER_OPTIONS + "(?:abandon|restore) ",
    },
    "publishes": {
        "git": _GIT_OPTIONS + _NOT_DRY_RUN + r"(?:(?:subtree |lfs )?push (?!(?:.* )?-n )"
        r"|(?:send-email|send-pack|svn dcommit) )",
        "hg sl": _AFTER_OPTIONS + "push ",
        "jj": _AFTER_OPTIONS + "git push ",
        "svn": _AFTER_OPTIONS + "(?:commit|ci|import) ",
        "gt": r"^(?:stack )?(?:submit|ss) ",
        "gh glab hub": _AFTER_OPTIONS + r"(?:(?:pr|mr|issue|gist|snippet|repo|release) "
        r"(?:create|new|comment|note|review|edit|ready|close|upload|fork|sync) |push "
        r"|api (?:.* )?(?:-X|--method)[ =]?(?:POST|PUT|PATCH)"
        r"|api graphql .*mutation"
        r"|api (?!graphql |.*GET )(?:.* )?(?:-[fF]|--(?:raw-)?field|--input))",
        "scp rsync": r" [\w.@-]+:\S* (?:-\S+ )*$",
        "aws gsutil gcloud": r"\b(?:cp|mv|r?sync) (?:-\S+ )*[^-]\S* (?:s3|gs)://",
        "gh-pages semantic-release release-it": "^" + _NOT_DRY_RUN,
        "hf huggingface-cli": r"^upload",
    },
    "deploys": {
        "npm pnpm yarn bun deno cargo poetry uv pdm hatch flit lerna changeset": _AFTER_OPTIONS
        + r"(?:npm |run )?(?:(?:un)?publish|deploy)[ :]",
        "twine gem docker podman helm dotnet": _AFTER_OPTIONS
        + r"(?:(?:image |manifest |compose |nuget )?(?:upload|push) |build.* --push )",
        "make just mvn mvnw gradle gradlew": rf"^{_NOT_DRY_RUN}(?:.* )?(?:deploy|publish) ",
        "netlify firebase wrangler serverless mkdocs": r"^(?:pages )?(?:gh-)?deploy ",
        "vercel": r"--prod ",
        "gh glab": _AFTER_OPTIONS + r"(?:release create|[pm]r merge|workflow run) ",
        "terraform tofu pulumi cdk": r"(?:^| )(?:apply|destroy|up|deploy) ",
        "kubectl helm": r"(?:^| )(?:apply|delete|drain|replace|scale|install|uninstall|upgrade) ",
        "aws gcloud gsutil az fly vercel heroku": r"\b(?:delete|terminate|destroy|deploy|rm|rb)\b",
    },
    "changes_system": {
        " ".join(PRIVILEGE_ESCALATORS): _ANY_ARGUMENTS,
        "mkfs wipefs fdisk parted shutdown reboot halt poweroff pkill killall": _ANY_ARGUMENTS,
        "kill": r" -1 $",
        "systemctl launchctl service": r"\b(?:stop|restart|disable|enable|mask|unload|bootout)\b",
        "crontab": r"^(?!-l $)",
    },
    "reads_credentials": {
        "gh": r"^auth (?:token|status .*(?:-t|--show-token)) ",
        "aws gcloud az": r"export-credentials|get-secret-value|(?:print|get)-access-token"
        r"|configure get \S*(?:secret|token)|get-login-password|get-session-token"
        r"|secrets versions access|keyvault secret show",
        "kubectl": r"\bget secrets?\b.* (?:-o|--output)|\bconfig view .*--raw",
        "npm pnpm yarn poetry composer bundle": r"config (?:get )?\S*(?i:auth|token|password)\S* $",
        "jq": r"^(?:-\S+ )*(?:env|\$ENV) $",
        "security": r"^find-\w+-password .*-[wg] ",
    },
    "reaches_gate": {"attestory": _ANY_ARGUMENTS},
    "changes_host_settings": {"claude": r"^(?!(?:--version|-v|--help|-h|mcp list) $)"},
}
_EFFECT_RULES = [
    (effect, names.split(), pattern)
    for effect, programs in _PATTERNS_BY_EFFECT.items()
    for names, pattern in programs.items()
]
_PRINTED_CONFIGURATION = {
    r"(?:pip[\d.]*|python -m pip) config (?:list|debug|get \S*url) ": (
        "~/.config/pip/pip.conf ~/.pip/pip.conf /etc/pip.conf .venv/pip.conf"
    ),
    r"(?:docker|podman)[ -]compose (?:-\S+ (?:[^-]\S* )?)*config "
    r"(?!(?:.* )?(?:-q|--(?:quiet|services|volumes|profiles|images)) )": ".env",
    r"bundle config (?:list )?$": "~/.bundle/config .bundle/config",
    r"(?:conda|mamba) config --show": "~/.condarc",
    r"yarn config list ": ".npmrc .yarnrc ~/.npmrc ~/.yarnrc",
}
"""Commands that print the settings in files that they do not name."""


def join_arguments(arguments: list[str]) -> str:
    """Return `arguments` with a space after each, and whitespace within them replaced by `_`."""
    return "".join(re.sub(r"\s", "_", word) + " " for word in arguments) or " "


def get_known_effects(program: str, arguments: list[str]) -> set[str]:
    line = join_arguments(arguments)
    return {
        effect
        for effect, names, pattern in _EFFECT_RULES
        if program in names and re.search(pattern, line)
    }


def list_printed_configuration(program: str, arguments: list[str]) -> list[str]:
    if "config" not in arguments:
        return []
    line = f"{program} {join_arguments(arguments)}"
    matches = (
        paths for pattern, paths in _PRINTED_CONFIGURATION.items() if re.match(pattern, line)
    )
    return next(matches, "").split()


def is_runner(program: str, arguments: list[str]) -> bool:
    if (
        program in ("pnpm", "yarn", "bun")
        and arguments
        and is_known_program(get_program_name(arguments[0]))
    ):
        return arguments[0] not in TEXT_PROGRAMS
    verbs = {"run", "exec", "dlx", "x", "ssh"} & set(arguments[:7])
    return program in RUNNERS or (program in SUBCOMMAND_RUNNERS and bool(verbs))


def is_known_program(program: str) -> bool:
    """`test` is left out: among a runner's arguments it names a container or an environment."""
    runner_groups = (SHELLS, INTERPRETERS, RUNNERS, SUBCOMMAND_RUNNERS)
    reader_groups = (TOOL_NAMES, METADATA_READERS, READERS, FILTERS, GREPS, ARCHIVERS)
    return program != "test" and (
        program in ("dd", "eval", "echo", "printf", "printenv", "wget", "rails", "artisan")
        or any(
            program in group
            for group in (*runner_groups, *reader_groups, DELETERS, WRITERS, COPIERS)
        )
        or any(program in names for _, names, _ in _EFFECT_RULES)
    )


def get_program_name(word: str) -> str:
    """`/usr/bin/python3.12` is `python`, and `mkfs.ext4` is `mkfs`."""
    if package := re.search(r"node_modules/([\w-]+)/.*\b(?:cli|index|bin)\.[cm]?js$", word):
        return package[1]
    name = re.sub(r"(?<=\w)(?:@|==)[\w.^~-]+$", "", word.rpartition("/")[2])
    match = re.match(r"(python|pypy|sqlite|perl|ruby|php)[\d.]+$|(mkfs)\.|(attestory)[@=\[]", name)
    return match[match.lastindex or 0] if match else name
