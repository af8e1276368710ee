"""The encoders of all modalities, some of which may share their weights."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from fusion.model.chain import Chain
from fusion.model.memory import encoded
from fusion.recipe.schema import SAME_AS, Spec
from registry import FusionError, Level, Modality, unknown
from registry.pyramid import level_of

Pyramids = dict[str, list[Tensor]]


class Encoders(nn.Module):
    """A chain for each modality. Modalities that share weights have one chain between them.

    Args:
        modalities: The inputs, by name.
        specs: Each one's stems and encoder, as `model.encoders` lists them.
        pretrained: `model.pretrained`.
    """

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        specs: Mapping[str, Sequence[Spec]],
        pretrained: bool | None,
    ) -> None:
        super().__init__()
        owners = {name: _owner(name, modalities, specs) for name in modalities}
        distinct = list(dict.fromkeys(owners.values()))
        # A list, since a modality's name may be one that torch refuses for a submodule.
        self.distinct = [Chain(modalities[name], specs[name], pretrained) for name in distinct]
        self.chains = nn.ModuleList(self.distinct)
        self.position = {name: distinct.index(owner) for name, owner in owners.items()}

    def chain(self, name: str) -> Chain:
        return self.distinct[self.position[name]]

    @property
    def levels(self) -> dict[str, list[Level]]:
        return {name: self.chain(name).levels for name in self.position}

    def fit(self, samples: Mapping[str, list[Tensor]]) -> None:
        for position in set(self.position.values()):
            names = [name for name, own in self.position.items() if own == position]
            self.chain(names[0]).fit([sample for name in names for sample in samples[name]])

    def forward(self, inputs: Mapping[str, Tensor]) -> Pyramids:
        return {name: encoded(self.chain(name), inputs[name]) for name in self.position}


def _owner(
    name: str, modalities: Mapping[str, Modality], specs: Mapping[str, Sequence[Spec]]
) -> str:
    if not specs[name] or specs[name][0].name != SAME_AS:
        return name
    owner = str(specs[name][0].options.get("modality"))
    own = [other for other, chain in specs.items() if not chain or chain[0].name != SAME_AS]
    if owner not in own:
        raise unknown(f"modality for {name!r} to share an encoder with", owner, own)
    if level_of(modalities[name]) != level_of(modalities[owner]):
        raise FusionError(f"{name!r} and {owner!r} differ in channels or scale, so cannot share.")
    return owner
