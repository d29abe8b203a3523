"""`PROPERTY_EFFORT=20 pytest tests/properties` runs 20 times as many examples, with a
random seed.
"""

import os

from hypothesis import HealthCheck, settings

EFFORT = int(os.environ.get("PROPERTY_EFFORT", "1"))


def make_settings(example_count, **overrides):
    return settings(
        max_examples=example_count * EFFORT,
        derandomize=EFFORT == 1,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        **overrides,
    )
