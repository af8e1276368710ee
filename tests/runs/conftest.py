import pytest

import fusion
from fusion.recipe.schema import Recipe


@pytest.fixture(scope="session")
def recipe():
    """Spelled out, so that nothing is left to fitting."""
    return fusion.load_recipe(
        Recipe(),
        {
            "model.encoders.rgb": {"name": "plain_cnn", "widths": [4, 8]},
            "model.encoders.hsi": {"name": "spectral_1x1", "width": 8},
            "model.widths": [8, 8],
            "train": {"steps": 8, "batch": 4, "crop": 24, "rate": 0.03, "precision": 32},
            "train.augment": "flip",
        },
    )
