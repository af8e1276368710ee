"""probes.json: a run's scores with one input spoilt."""

from typing import Literal

from pydantic import BaseModel

from fusion.runs.record import Run

PROBES = "probes.json"


class Trial(BaseModel):
    """One way to spoil one modality."""

    kind: Literal["removed", "shuffled", "shifted", "noise", "masked", "rebuilt"]
    modality: str
    amount: float = 0
    """Frame pixels, standard deviations, or the first masked band."""
    label: str = ""

    @property
    def title(self) -> str:
        return f"{self.modality} {self.kind} {self.label}".strip()


class Probe(Trial):
    """A trial and the score that it leaves."""

    score: float


class Probes(BaseModel):
    """A run's untouched score and its probes, as probes.json holds them."""

    format_version: int = 1
    run: str
    store_fingerprint: str
    split: str
    metric: str
    undisturbed: float
    probes: list[Probe]
    samples: int | None = None
    """How many of the split's samples were scored, if not all."""


def read_probes(run: Run) -> Probes | None:
    """The probes of this very run on its own store, if it has been probed.

    Args:
        run: A finished run.
    """
    try:
        probes = Probes.model_validate_json((run.folder / PROBES).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    own = (run.record.identity, run.record.source.fingerprint)
    return probes if (probes.run, probes.store_fingerprint) == own else None
