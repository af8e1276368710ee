"""Every key of a study, with its default. docs/studies.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from fusion.recipe.schema import Names, Section
from fusion.reporting.manifest import Published
from fusion.study.search_space import TuneConfig

MAX_RUNS = 10_000

Need = Literal["cube", "pair"]
"""A modality of more than four channels, or two modalities of any kind."""
Word = Annotated[str, Field(pattern=r"^[\w.,:&|*=\[\]()+-]+$")]
"""What may stand in a line of a Slurm script."""


class SlurmConfig(Section):
    """What each run asks Slurm for. docs/clusters.md explains the keys."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    minutes: PositiveInt = 240
    cpus: PositiveInt = 4
    gpus: NonNegativeInt = 0
    memory_gb: PositiveInt | None = None
    partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    constraint: Word | None = None
    requeues: NonNegativeInt = 10


class VariantConfig(Section):
    """Any other key is a recipe's."""

    model_config = ConfigDict(extra="allow")

    base: str | None = None
    inputs: Names = ()
    warm_start: bool = False
    against: Names = ()
    needs: tuple[Need, ...] = ()


def _named_by_text(variants: Any) -> Any:
    if not isinstance(variants, dict):
        return variants
    return {str(name): changes or {} for name, changes in variants.items()}


class Study(Section):
    """A study's own keys."""

    name: str
    base: str = "fused"
    variants: Annotated[dict[str, VariantConfig], BeforeValidator(_named_by_text)] = Field({})
    grid: dict[str, list[Any] | dict[Literal["cube", "picture"], list[Any]]] = Field({})
    plugins: bool = False
    modality: str | None = None
    only: Names = ()
    baseline: Names = ()
    controls: bool = False
    references: bool = False
    matched: bool = True
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**31)], ...] = Field((0, 1, 2), min_length=1)
    folds: int | None = Field(None, ge=2)
    probes: bool | tuple[str, ...] = True
    published: tuple[Published, ...] = ()
    slurm: SlurmConfig = SlurmConfig()
    tune: TuneConfig | None = None

    @model_validator(mode="after")
    def _has_runs(self) -> Self:
        if not (self.variants or self.grid):
            raise ValueError("a study needs `variants` or a `grid`.")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds: each may be given only once.")
        return self
