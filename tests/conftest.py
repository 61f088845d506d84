import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import reference_data

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def california():
    return reference_data.california()


@pytest.fixture(scope="session")
def prostate():
    return reference_data.prostate()


@pytest.fixture(scope="session")
def riboflavin():
    return reference_data.riboflavin()


@pytest.fixture(scope="session")
def we8there():
    return reference_data.we8there()
