"""Database commands that drop data: statements given to a client, and frameworks' resets."""

import re

from attestory.integrations.shell.filesystem import FileSystem
from attestory.integrations.shell.words import SECRET, UNKNOWN

_SQL_CLIENTS = (
    "psql pgcli mysql mariadb mycli mysqlsh sqlite litecli duckdb clickhouse "
    "clickhouse-client usql "
    "sqlcmd mssql-cli isql sqlplus cqlsh cockroach snowsql snow bq trino presto beeline spark-sql "
    "turso influx cypher-shell db2 vsql dolt sqlite-utils ysqlsh"
)
_STATEMENT_START = r"""(?:^|[;()'"$]|\b(?:then|begin|do|as|analyze|loop|else|go|detach)\b)[ \t]*+"""
_DESTRUCTIVE_SQL = (
    r"(?im)\bdrop\s++(?!not\s+null|default\b|identity\b|expression\b|from\b)[\w`\"\[\ufdd0]"
    r"|\btruncate\s++[^(\s]|\bdelete\s++from\b|\bdetach\s+delete\b|\bthen\s+delete\b"
    rf"|{_STATEMENT_START}(?:delete\s++[\w`\"\[]|update\s[^;]{{1,200}}?\sset\s(?![^;]*\bwhere\b))"
    r"|\balter\s+table\s[^;]{1,200}?\s(?<!\bon\s)(?:delete|clear\s+column)\s"
    r"|\b(?:create\s+or\s+replace\s+(?:table|database|schema)|insert\s+overwrite)\b"
    r"|\b(?:reset\s+master|purge\s+(?:binary|master)\s+logs|drop_chunks|restore\s+database)\b"
    r"|^[ \t]*+\.restore\s"
)
_DESTRUCTIVE_MONGO = (
    r"\b(?:drop(?:Database|Collection|AllUsers|_database|_collection)?|delete_?(?:[Mm]any|[Oo]ne)"
    r"""|remove|findOneAndDelete)["'\]]*\s*[(:]|\$out\b|\bdeletes["']?\s*:"""
)
_DESTRUCTIVE_REDIS = (
    r"""(?i)(?:^|[\s"'])(?:flush(?:all|db)|(?:get|h|x|json\.)?del|unlink|[lx]trim|[lsz]rem"""
    r"""|zremrangeby\w+|swapdb|shutdown\s+nosave|(?:function|script)\s+flush)(?:$|[\s"'])"""
)
CLIENT_PATTERNS = {
    **dict.fromkeys(_SQL_CLIENTS.split(), _DESTRUCTIVE_SQL),
    **dict.fromkeys(("mongo", "mongosh"), _DESTRUCTIVE_MONGO),
    **dict.fromkeys(("redis-cli", "valkey-cli", "keydb-cli", "iredis"), _DESTRUCTIVE_REDIS),
}
_CLIENT_SUBCOMMAND = (
    r"\b(?:dbshell|dbconsole|pg:psql|d1 execute|db (?:execute|query|shell)|sql connect|sql:query"
    r"|(?:postgres|pg|mpg) connect|execute-statement|start-query-execution|execute-sql|query:sql"
    r"|run-sql|(?:rails|artisan) db|typeorm\S* query|pscale shell|railway connect) "
)
"""Other programs' ways to open a SQL client."""
_UNAMBIGUOUS_DESTRUCTIVE_SQL = (
    r"(?i)(?:^|[;=])\s*+(?:drop\s+(?:table|database|schema|owned|keyspace)|truncate\s+table"
    r"|delete\s+from\s+\S+\s*(?:where\b|;|$)|alter\s+table\s+\S+\s+drop\s)"
)
_INCLUDED_FILE = (
    r"""(?im)(?:^[ \t]*+(?:\\ir?|\\include\w*|\\\.|\.read|source|:r)\s+|^@|\bload\()"""
    r"""["']?([^\s"';]+)"""
)
_SHELL_ESCAPE = r"(?m)^[ \t]*+(?:\\!|\.shell\b|\.system\b|system\b)(.+)"
_SQL_TOKEN = r"""(?s)("[^"]*+"|`[^`]*+`)|('[^']*+')|--\s[^\n]*+|/\*(?!M?!).*?\*/"""
_DYNAMIC_SQL = r"(?i)\\'|#|\$\w*\$|\b(?:g?exec\w*|prepare|sp_executesql|dblink\w*|do)\b"
"""With any of these, a string literal may be run, or its end is uncertain."""

_RESET_TASK = (
    r"(?:app:)?(?:db|database|schema|migrat(?:e|ions?)|prisma|ecto|ash|ash_postgres)"
    r"(?:[:._-][\w-]+)*?[:._-](?:reset|drop|wipe|fresh|refresh|purge|nuke|destroy|truncate(?:_all)?"
    r"|rollback|revert|undo|redo|down|replant|tear_down)(?:[:._-]\S+)?"
    r"|(?:reset|drop|wipe|nuke|flush|recreate)[:_-]?(?:db|database|schema)(?::\S+)?"
    r"|db:(?:schema|structure):load(?::\S+)?|db:setup|doctrine:\w+:drop|d:[ds]:d"
    r"|(?::\w+)*:?flyway(?::clean|Clean|:undo|Undo)|liquibase(?::dropAll|DropAll|:rollback)|sql[:-]drop"
)
"""Task names that mean the same under any runner, such as `db:reset` and `ecto.drop`."""
_ROLLBACK = r"(?:down(?:-to)?|drop|reset|redo|rollback|revert) "
RESET_PATTERNS = {
    "prisma": r"migrate reset |db push .*--(?:force-reset|accept-data-loss)",
    "manage.py django-admin django": r"(?:flush|reset_db|reset_schema|migrate .*\bzero) ",
    "alembic flask aerich piccolo": r"(?:downgrade|db drop|migrations backwards) ",
    "rails rake": r"db:migrate .*VERSION=0 ",
    "flyway": r"(?:clean|undo) ",
    "liquibase": r"(?:drop-?[aA]ll|rollback(?!\S*(?:sql|SQL))\S*) ",
    "supabase": r"(?:db reset|migration down|stop .*--no-backup|(?:projects|branches) delete) ",
    "drizzle-kit": r"(?:drop|push\S* .*--force) ",
    "knex": r"migrate:(?:rollback|down) ",
    "dotnet dotnet-ef": r"database (?:drop|update (?:.* )?0) ",
    "console": r"doctrine:(?:fixtures:load (?!.*--append)"
    r"|migrations:migrate .*\b(?:first|prev|0) )",
    "diesel sqlx sea-orm-cli cargo": r"(?:(?:database|db) (?:reset|drop)"
    r"|migrat(?:e|ion) (?:revert|redo|fresh|refresh|reset|down)) ",
    "goose dbmate migrate db-migrate node-pg-migrate migrate-mongo sql-migrate": _ROLLBACK,
    "graphile-migrate sqitch phinx yoyo soda tern": _ROLLBACK,
    "atlas": r"(?:schema clean|migrate down) ",
    "hasura": r"migrate apply .*--down",
    "wp": r"(?:db (?:reset|drop|clean)|site empty) ",
    "heroku": r"pg:(?:reset|backups:restore) ",
    "mysqladmin mariadb-admin": "drop ",
    "pg_restore": r"(?:--clean|-[a-zA-Z]*c[a-zA-Z]*) ",
    "mongorestore mongoimport": "--drop ",
    "bq": "rm ",
    "etcdctl": "del ",
    "consul": "kv delete ",
    "kafka-topics kafka-topics.sh": "--delete ",
    "rabbitmqctl": r"(?:(?:force_)?reset|(?:purge|delete)_queue) ",
    "turso pscale neon neonctl influx": r"(?:destroy|delete|reset) ",
    "sqlite-utils": r"drop-table ",
    "firebase": r"(?:firestore:delete|database:remove) ",
    "dropdb dropuser pg_dropcluster pg_resetwal": "",
}
_PATTERN_BY_TOOL = {n: pattern for names, pattern in RESET_PATTERNS.items() for n in names.split()}
TOOL_NAMES = frozenset(CLIENT_PATTERNS) | frozenset(_PATTERN_BY_TOOL)


def resets_database(names: list[str], words: list[str]) -> bool:
    """`names` has the program name that each of `words` would be. Any runner may come first."""
    if {"--help", "--dry-run", "--pretend", "--sql"} & set(words) or _installs_packages(words):
        return False
    for index, word in enumerate(words):
        pattern = _PATTERN_BY_TOOL.get(names[index])
        if pattern is not None and re.search(
            f" (?:{pattern})", f" {' '.join(words[index + 1 :])} "
        ):
            return True
        is_task = index > 0 and re.search(r"\w[:._-]\w|db$|database$|Clean|Undo|DropAll", word)
        if is_task and not re.search(r"/|\.(?:py|[jt]s|rb|sql|sh|md|go|php|ya?ml)$", word):
            is_filter = words[index - 1] in ("-k", "-t", "-g", "--grep", "--filter", "-run", "test")
            if not is_filter and len(word) < 100 and re.fullmatch(_RESET_TASK, word.rstrip(",")):
                return True
    return False


def _installs_packages(words: list[str]) -> bool:
    return bool({"install", "add", "uninstall"} & set(words[1:2]))


def has_destructive_statement(text: str) -> bool:
    """For text given to a program that is not known to be a database client."""
    return " " in text and bool(re.search(_UNAMBIGUOUS_DESTRUCTIVE_SQL, text))


def find_client_pattern(program: str, line: str) -> str | None:
    """Return the pattern of destructive statements, if the command opens a database client."""
    if program in CLIENT_PATTERNS:
        return CLIENT_PATTERNS[program]
    return _DESTRUCTIVE_SQL if re.search(_CLIENT_SUBCOMMAND, f"{program} {line}") else None


def inspect_client(
    pattern: str, arguments: list[str], stdin: str | None, files: FileSystem
) -> list[str]:
    """Add the effects of a client's input to `files.effects`, and return its shell escapes."""
    values = [re.sub(r"^--?[\w-]+=|^-[cefqQi](?=.)", "", word) for word in arguments]
    inline = [
        new for option, new in zip(["", *arguments], values, strict=False) if _is_inline(option)
    ]
    paths = [
        value.removeprefix("@")
        for option, word, value in zip(["", *arguments], arguments, values, strict=False)
        if re.search(r"\.(?:[cp]?sql|ddl|js|lua|cypher)$|^/dev/fd/", value)
        or re.fullmatch(r"-\w*f|-i|-init|--file|--queries-file", option)
        or re.match("--file=|-f.", word)
    ]
    is_stdin_data = re.search(r"(?i)\bfrom\s+p?stdin\b|\.import\b|\bformat\s", " ".join(values))
    scripts = [*map(files.read_text, paths), *([] if is_stdin_data else [stdin or ""])]
    seen_paths = set(paths)
    for text in (
        texts := [*scripts, *(value.strip("'") + "'" * value.endswith("'") for value in values)]
    ):
        for path in set(re.findall(_INCLUDED_FILE, text)) - seen_paths:
            seen_paths.add(path)
            texts.append(files.read_text(path))
    if any(_matches_statement(pattern, text) for text in texts):
        files.effects.add("deletes")
    unknown_statement = rf"(?:^|;)\s*{UNKNOWN}(?!{SECRET[1]})"
    if not files.is_stored_script and any(
        re.search(unknown_statement, text) for text in scripts + inline
    ):
        files.effects.add("runs_unseen_code")
    return [escape for text in texts for escape in re.findall(_SHELL_ESCAPE, text)]


def _is_inline(option: str) -> bool:
    return bool(re.fullmatch(r"-[AtqXNBs]*[ceQ]|--(?:command|execute|eval|query)", option))


def _matches_statement(pattern: str, text: str) -> bool:
    if pattern == _DESTRUCTIVE_SQL:
        keeps_literals = re.search(_DYNAMIC_SQL, text)
        stripped = re.sub(_SQL_TOKEN, lambda m: m[1] or ("''" if m[2] else " "), text)
        text = f"{text};{stripped}" if keeps_literals else stripped
    return bool(re.search(pattern, text))


def drops_data(sql: str) -> bool:
    return _matches_statement(_DESTRUCTIVE_SQL, sql)
