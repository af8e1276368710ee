"""How long to train when the recipe does not say."""

STEPS_AT_A_MEGAPIXEL = 1500


def steps_for(pixels: float) -> float:
    """The usual steps for this many training `pixels`. Eight times as many earn twice the steps."""
    return STEPS_AT_A_MEGAPIXEL * (pixels / 1e6) ** (1 / 3)
