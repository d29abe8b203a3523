"""Nothing that the released version offered to programs is removed or renamed."""

from pathlib import Path

from tests.compatibility.interfaces import list_interfaces


def test_released_interfaces_still_exist(tmp_path):
    released = Path(__file__).with_name("released.txt").read_text("utf-8").splitlines()
    assert len(released) > 1000
    assert sorted({*released} - {*list_interfaces(tmp_path)}) == []
