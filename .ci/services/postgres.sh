# A PostgreSQL cluster for the tests, on loopback. TEST_POSTGRES is its directory.
# Tests that crash a cluster create a separate one.
apt_install postgresql
TEST_POSTGRES=$(.venv/bin/python tests/postgres/cluster.py start)
export TEST_POSTGRES
at_exit+=(".venv/bin/python tests/postgres/cluster.py stop")
