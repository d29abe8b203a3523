"""A temporary PostgreSQL cluster on loopback. As a script, it takes `start` or `stop`."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

PASSWORD = "never-in-any-output"


def find_bin_directory():
    """Return the directory that contains `initdb`, or None."""
    candidates = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [
        shutil.which("initdb")
    ]
    return candidates[-1] and Path(candidates[-1]).parent


class Cluster:
    def __init__(self, directory):
        self.directory = Path(directory)
        self.port = int((self.directory / "port").read_text())

    @classmethod
    def create(cls):
        directory = Path(tempfile.mkdtemp(prefix="attestory-postgres-"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            (directory / "port").write_text(str(listener.getsockname()[1]))
        (directory / "password").write_text(PASSWORD)
        if os.getuid() == 0:
            shutil.chown(directory, "postgres")
        cluster = cls(directory)
        cluster._run_program(
            "initdb", "-Uattestory", "-Ascram-sha-256", "--pwfile=password", "--no-sync"
        )
        with (directory / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {cluster.port}\n"
                "unix_socket_directories = ''\n"
            )
        cluster.start()
        return cluster

    def _run_program(self, program, *arguments):
        """Run `program`, as the postgres user if root, which PostgreSQL refuses."""
        subprocess.run(
            [find_bin_directory() / program, "-D", self.directory / "data", *arguments],
            check=True,
            stdout=subprocess.DEVNULL,
            cwd=self.directory,
            env={"PATH": os.defpath, "LC_ALL": "C"},
            **({"user": "postgres", "group": "postgres"} if os.getuid() == 0 else {}),
        )

    def start(self):
        self._run_program("pg_ctl", "start", "--wait", "--log", "log")

    def crash(self):
        """Stop without a checkpoint, so that the next start replays the write-ahead log."""
        self._run_program("pg_ctl", "stop", "--wait", "--mode", "immediate")

    def close(self):
        if (self.directory / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.directory)

    def get_url(self, database="postgres", port=None):
        return f"postgresql://attestory:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def create_schema(self):
        """Create an empty schema, which is faster than a database, and return its address."""
        name = f"log_{secrets.token_hex(6)}"
        execute_sql(self.get_url(), f"CREATE SCHEMA {name}")
        return f"{self.get_url()}?options=-csearch_path%3D{name}"


def execute_sql(address, statement, values=None):
    import psycopg

    with psycopg.connect(address, autocommit=True) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else None


if __name__ == "__main__":
    if sys.argv[1:] == ["start"]:
        print(Cluster.create().directory)
    else:
        Cluster(os.environ["TEST_POSTGRES"]).close()
