import numpy as np
import pytest


@pytest.fixture
def cube():
    """Wide enough for the fast transposition, and with three different sides."""
    return np.random.default_rng(0).integers(1, 120, (7, 130, 16)).astype(np.float32)
