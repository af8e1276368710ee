"""What the engine tells a plug-in when it builds it."""

from dataclasses import dataclass

from registry.errors import FusionError

UNLABELLED = 255
"""The label of a pixel that counts in no loss or score."""

PICTURE_CHANNELS = 4
"""Up to this many channels make a picture, and more make a cube."""


@dataclass(frozen=True)
class Modality:
    """One input of a network.

    Args:
        name: Its name in the store.
        channels: How many channels or bands it has.
        wavelengths: Each band's wavelength in nm, if known.
        scale: Its pixels for each frame pixel, along each axis.
    """

    name: str
    channels: int
    wavelengths: tuple[float, ...] | None = None
    scale: float = 1

    @property
    def is_picture(self) -> bool:
        return self.channels <= PICTURE_CHANNELS

    def required_wavelengths(self) -> tuple[float, ...]:
        """The wavelengths, for a plug-in that cannot work without them."""
        if self.wavelengths is None:
            raise FusionError(
                f"This encoder needs wavelengths, and its input from {self.name!r} has none. "
                "Add them to the cube's header, put it first in its chain, or choose another."
            )
        return self.wavelengths


@dataclass(frozen=True)
class Level:
    """One map of a pyramid.

    Args:
        channels: How many channels it has.
        stride: The side of its cells in frame pixels: a power of two, which can be below 1.
    """

    channels: int
    stride: float
