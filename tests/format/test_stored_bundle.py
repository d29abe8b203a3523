"""A bundle that an earlier version wrote verifies, including its rendered report."""

from pathlib import Path

import pytest

from attestory.bundles.verification import verify_bundle
from attestory.verification.verifier import read_evidence

BUNDLES = sorted(Path(__file__).parent.glob("v*/bundle"))


@pytest.mark.parametrize("bundle", BUNDLES, ids=lambda path: path.parent.name)
def test_stored_bundle_verifies(bundle):
    report = verify_bundle(bundle, [read_evidence(bundle.parent / "export/checkpoint")])
    assert (report.state, report.report.state) == ("verified", "verified")
