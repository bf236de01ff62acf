"""Makes the tests do the same on every run and every machine, however slow."""

import os

import pytest
from hypothesis import HealthCheck, settings

# Kernels are neither taken from the user's cache nor left there. The interpreter still is.
os.environ["GEN9SIM_CACHE_MB"] = "0"

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(autouse=True, scope="session")
def validate_every_stage():
    """A user's compile trusts our passes, so the tests must not."""
    from gen9.compiler import driver

    driver._TRUSTS_OWN_PASSES = False
