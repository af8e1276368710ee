import os
from pathlib import Path

import pytest

os.environ["WANDB_ERROR_REPORTING"] = "false"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets. Tests that ask for it skip where it is absent."""
    folder = os.environ.get("FUSION_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("FUSION_TEST_DATA does not name a folder")
    return Path(folder)
