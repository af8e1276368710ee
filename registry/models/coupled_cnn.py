"""After Coupled CNNs (Hang et al., IEEE TGRS 2020)."""

from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from registry import Modality, register_model, supervise
from registry.blocks import conv_block
from registry.patches import FrameInputs


@register_model("coupled_cnn")
class CoupledCnn(nn.Module):
    """After Coupled CNN: three convolutions a modality, the last two shared, and their sum.

    Where ours differs: the paper pools an 11 × 11 patch down to one label. Here pooling keeps the
    size and the last convolution is dilated, so every pixel sees the same 11 × 11 in one pass.
    Each modality has its own batch statistics. Its own head only helps in training, where the
    paper also weighs it into the decision by its training accuracy.

    Args:
        modalities: The inputs, by name. The engine supplies them.
        components: A modality with more channels is reduced to this many principal components.
        width: The channels of the first convolution. The next two have twice and four times that.
        dropout: The share of the last features that is dropped in training.
        head_weight: The weight of the loss of each modality's own head. The paper's is 0.01.
    """

    stride = 1

    def __init__(
        self,
        modalities: Mapping[str, Modality],
        components: int = 20,
        width: int = 32,
        dropout: float = 0.2,
        head_weight: float = 0.01,
    ) -> None:
        super().__init__()
        self.inputs = FrameInputs(modalities, components)
        self.second = nn.Conv2d(width, 2 * width, 3, padding=1, bias=False)
        self.third = nn.Conv2d(2 * width, 4 * width, 3, padding=2, dilation=2, bias=False)
        self.branches = nn.ModuleList(
            nn.ModuleList(
                [
                    nn.Sequential(conv_block(channels, width), nn.MaxPool2d(3, 1, 1)),
                    nn.BatchNorm2d(2 * width),
                    nn.BatchNorm2d(4 * width),
                ]
            )
            for channels in self.inputs.channels
        )
        self.dropout = nn.Dropout2d(dropout)
        self.head_weight = head_weight

    def fit(self, samples: Mapping[str, Sequence[Tensor]]) -> None:
        self.inputs.fit(samples)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        features = []
        for values, branch in zip(self.inputs(inputs), self.branches, strict=True):
            first, second_norm, third_norm = branch.children()
            values = second_norm(self.second(first(values))).relu()
            features.append(third_norm(self.third(values)).relu())
        if len(features) > 1:
            for name, own in zip(self.inputs.names, features, strict=True):
                supervise(f"{name}_head", own, self.head_weight)
        return self.dropout(sum(features[1:], features[0]))
