"""Time one scene from its files to a scored map, beside a patch-by-patch HybridSN loop.

    python scripts/benchmark_scene.py indian_pines/695.yaml [--epochs 100] [--float32]

The dataset needs `label_maps`. Ours is the three commands `prepare`, `train` and `predict`, each
started cold. The peer is the network and schedule of Roy et al. (2020): 30 principal components,
25 x 25 patches, batches of 256 and Adam. It gets the same precision and threads, and is not charged
for starting Python or reading the files. Both wall and processor seconds are printed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import yaml
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import PCA
from torch import nn

import fusion
from fusion.model.hardware import choose_hardware
from registry import UNLABELLED

COMPONENTS, PATCH, BATCH = 30, 25, 256


def clock() -> np.ndarray:
    """Wall seconds, and processor seconds with those of finished commands."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def ours(dataset: Path, home: Path, precision: str) -> float:
    store, run = home / "scene.h5", home / "run"
    inputs = [
        f"{name}={dataset.parent / (entry if isinstance(entry, str) else entry['path'])}"
        for name, entry in yaml.safe_load(dataset.read_bytes())["modalities"].items()
    ]
    for words in (
        ["prepare", dataset, "--out", store],
        ["train", "fused", "--data", store, "--out", run, f"train.precision={precision}"],
        ["predict", run, *inputs, "--out", home / "map"],
    ):
        command = [sys.executable, "-m", "fusion", *map(str, words)]
        subprocess.run(command, check=True, capture_output=True)
    return json.loads((run / "metrics.json").read_bytes())["accuracy"]


class HybridSn(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.volumes = nn.Sequential()
        for inputs, outputs, length in ((1, 8, 7), (8, 16, 5), (16, 32, 3)):
            self.volumes.extend([nn.Conv3d(inputs, outputs, (length, 3, 3)), nn.ReLU(True)])
        self.volumes.to(memory_format=torch.channels_last_3d)
        self.rest = nn.Sequential(nn.Conv2d(32 * (COMPONENTS - 12), 64, 3), nn.ReLU(), nn.Flatten())
        for inputs, outputs in ((64 * (PATCH - 8) ** 2, 256), (256, 128)):
            self.rest.extend([nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.4)])
        self.rest.append(nn.Linear(128, classes))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        volumes = self.volumes(patches[:, None])
        return self.rest(volumes.permute(0, 3, 4, 2, 1).flatten(3).movedim(3, 1))


def peer(store: fusion.Store, epochs: int, bfloat16: bool) -> tuple[float, np.ndarray]:
    """Its accuracy, and the seconds of its epochs alone."""
    window = store.scene(store.boards[0], [store.frame]).read(slice(None), slice(None))
    cube, valid = window.values[store.frame], window.valid
    reduced = np.zeros((*valid.shape, COMPONENTS), np.float32)
    reduced[valid] = PCA(COMPONENTS, whiten=True).fit_transform(cube[valid].astype(np.float32))
    padded = np.pad(reduced, [(PATCH // 2,) * 2] * 2 + [(0, 0)])
    patches = sliding_window_view(padded, (PATCH, PATCH), (0, 1))
    train, test = store.label_map("train"), store.label_map("test")

    torch.manual_seed(0)
    network = HybridSn(len(store.classes))
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, fused=True)

    def logits(places: np.ndarray) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return network(torch.from_numpy(patches[tuple(places.T)])).float()

    started, random = clock(), np.random.default_rng(0)
    for _ in range(epochs):
        order = random.permutation(np.argwhere(train != UNLABELLED))
        for places in np.split(order, range(BATCH, len(order), BATCH)):
            optimiser.zero_grad()
            labels = torch.from_numpy(train[tuple(places.T)]).long()
            nn.functional.cross_entropy(logits(places), labels).backward()
            optimiser.step()
    training = clock() - started

    network.eval()
    found, every = np.zeros_like(test), np.argwhere(valid)
    with torch.inference_mode():
        for places in np.split(every, range(BATCH // 8, len(every), BATCH // 8)):
            found[tuple(places.T)] = logits(places).argmax(1)
    return float((found == test)[test != UNLABELLED].mean()), training


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--float32", action="store_true")
    arguments = parser.parse_args()
    precision = "32" if arguments.float32 else "auto"

    with tempfile.TemporaryDirectory() as name:
        start = clock()
        accuracy = ours(arguments.dataset, Path(name), precision)
        middle = clock()
        print("| | accuracy | wall s | processor s |\n|---|--:|--:|--:|")
        print(f"| fused | {accuracy:.3f} | {cells(middle - start)} |", flush=True)
        store = fusion.Store(Path(name) / "scene.h5")
        accuracy, training = peer(
            store, arguments.epochs, choose_hardware("cpu", precision).bfloat16
        )
        seconds = clock() - middle
    print(f"| HybridSN, {arguments.epochs} epochs | {accuracy:.3f} | {cells(seconds)} |")
    print(f"| of which training | | {cells(training)} |")
    print(f"| times as fast | | {cells(seconds / (middle - start))} |")


def cells(seconds: np.ndarray) -> str:
    return " | ".join(f"{value:.1f}" for value in seconds)


if __name__ == "__main__":
    main()
