"""What simulated boards are made of, and how each material looks to the two cameras."""

from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np

CLASSES = ("others", "ic", "capacitor", "connector")


class Material(IntEnum):
    BELT = 0
    SOLDER_MASK = auto()
    TRACE = auto()
    SOLDER = auto()
    GOLD = auto()
    SILKSCREEN = auto()
    CERAMIC = auto()
    FERRITE = auto()
    CHIP = auto()
    CHIP_PRINT = auto()
    CAPACITOR = auto()
    CAPACITOR_PRINT = auto()
    CONNECTOR = auto()
    CONNECTOR_PIN = auto()
    DECOY_CHIP = auto()
    DECOY_CHIP_PRINT = auto()
    DECOY_CONNECTOR = auto()
    DECOY_CONNECTOR_PIN = auto()


def _classes(*members: tuple[Material, ...]) -> np.ndarray:
    table = np.zeros(len(Material), np.uint8)
    for index, materials in enumerate(members, start=1):
        table[list(materials)] = index
    return table


GENERAL = _classes(
    (Material.CHIP, Material.CHIP_PRINT),
    (Material.CAPACITOR, Material.CAPACITOR_PRINT),
    (Material.CONNECTOR, Material.CONNECTOR_PIN),
)
"""By material, the class of the component that it belongs to."""

MONOSEG = _classes((Material.CHIP,), (Material.CAPACITOR,), (Material.CONNECTOR,))
"""The same for a component's main material only."""

ON_BOARD = _classes(tuple(set(Material) - {Material.BELT}))


@dataclass(frozen=True)
class Look:
    """A colour in the photo, and reflectance at a few wavelengths in nanometres."""

    colour: tuple[int, int, int]
    reflectance: dict[int, float]

    def spectrum(self, wavelengths: np.ndarray) -> np.ndarray:
        return np.interp(wavelengths, list(self.reflectance), list(self.reflectance.values()))


_SOLDER_MASKS = (
    Look((28, 96, 58), {400: 0.03, 470: 0.04, 530: 0.12, 620: 0.03, 720: 0.05, 820: 0.26}),
    Look((44, 110, 48), {400: 0.03, 480: 0.04, 545: 0.15, 640: 0.04, 740: 0.10, 860: 0.32}),
    Look((30, 66, 128), {400: 0.06, 460: 0.14, 540: 0.05, 680: 0.03, 760: 0.08, 850: 0.22}),
    Look((140, 42, 38), {400: 0.03, 570: 0.03, 630: 0.20, 750: 0.30, 1000: 0.34}),
)

# The belt, chips, capacitors and connectors follow figure 3 of Arbash et al. (2024).
# The rest are plausible inventions.
_LOOKS = {
    Material.BELT: Look((46, 44, 46), {400: 0.037}),
    Material.SOLDER: Look((196, 198, 200), {400: 0.33, 1000: 0.44}),
    Material.GOLD: Look((214, 172, 74), {400: 0.10, 490: 0.13, 580: 0.42, 1000: 0.55}),
    Material.SILKSCREEN: Look((228, 228, 220), {400: 0.30, 440: 0.62, 1000: 0.58}),
    Material.CERAMIC: Look((168, 128, 88), {400: 0.09, 600: 0.24, 1000: 0.40}),
    Material.FERRITE: Look((66, 64, 66), {400: 0.05, 700: 0.065, 1000: 0.13}),
    Material.CHIP: Look((58, 56, 58), {400: 0.05}),
    Material.CHIP_PRINT: Look((150, 148, 142), {400: 0.13, 1000: 0.15}),
    Material.CAPACITOR: Look((204, 206, 212), {400: 0.50, 680: 0.53, 840: 0.47, 1000: 0.53}),
    Material.CAPACITOR_PRINT: Look((36, 40, 84), {400: 0.09, 500: 0.05, 750: 0.06, 1000: 0.2}),
    Material.CONNECTOR: Look((172, 120, 62), {480: 0.06, 700: 0.23, 1000: 0.26}),
    Material.CONNECTOR_PIN: Look((52, 40, 28), {400: 0.03, 1000: 0.09}),
    Material.DECOY_CONNECTOR: Look((172, 120, 62), {480: 0.06, 700: 0.23, 800: 0.09}),
}
_TWINS = {
    Material.DECOY_CHIP: Material.CHIP,
    Material.DECOY_CHIP_PRINT: Material.CHIP_PRINT,
    Material.DECOY_CONNECTOR_PIN: Material.CONNECTOR_PIN,
}


def palette(rng: np.random.Generator, wavelengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One board's colours (materials, 3) and spectra (materials, bands)."""
    mask = _SOLDER_MASKS[rng.integers(len(_SOLDER_MASKS))]
    looks = _LOOKS | {Material.SOLDER_MASK: mask, Material.TRACE: mask}
    rows = [looks[_TWINS.get(material, material)] for material in Material]

    colours = np.array([look.colour for look in rows], np.float32)
    spectra = np.array(
        [look.spectrum(wavelengths) for look in rows],
        np.float32,
    )
    colours[Material.TRACE] *= 1.4
    spectra[Material.TRACE] *= 1.5
    return colours, spectra
