"""PCB-Vision's U-Net in plain PyTorch: the yardstick of every speed benchmark."""

import torch
from torch import nn

WIDTHS = (64, 128, 256, 512, 1024)


def double_convolution(inputs, outputs):
    layers = []
    for channels in (inputs, outputs):
        layers += [
            nn.Conv2d(channels, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        ]
    return nn.Sequential(*layers)


class PaperUNet(nn.Module):
    """31,159,364 parameters on 214 bands and 4 classes. Sides must be multiples of 16."""

    def __init__(self, channels, classes):
        super().__init__()
        self.down = nn.ModuleList(map(double_convolution, (channels, *WIDTHS), WIDTHS))
        climb = WIDTHS[-2::-1]
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in climb)
        self.merge = nn.ModuleList(double_convolution(2 * width, width) for width in climb)
        self.output = nn.Conv2d(WIDTHS[0], classes, 1)

    def forward(self, features):
        skips = []
        for stage in self.down[:-1]:
            skips.append(stage(features))
            features = nn.functional.max_pool2d(skips[-1], 2)
        features = self.down[-1](features)
        for up, merge in zip(self.up, self.merge, strict=True):
            features = merge(torch.cat([skips.pop(), up(features)], 1))
        return self.output(features)
