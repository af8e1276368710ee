"""Test and time training on a GPU, on simulated boards. It needs no data and no download.

    python scripts/check_gpu.py [KEY=VALUE ...]

It runs the tests that need a GPU. Then it times a step of the real loop, with and without CUDA
graphs, beside an eager bfloat16 loop on the same network whose batch is already on the device.
Last, it trains three seeds on the GPU and on the CPU, whose scores should overlap.
Without a GPU the CPU stands in, which only shows that the script works.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from lightning.pytorch.callbacks import LambdaCallback
from torch.nn.functional import cross_entropy

import fusion
from fusion.model.hardware import choose_hardware
from fusion.simulate.dataset import write_dataset
from fusion.training.loop import set_up
from fusion.training.plan import plan_run
from fusion.training.train import carry_out
from registry import UNLABELLED

DEVICE = choose_hardware().device
ON_GPU = DEVICE.type == "cuda"
STEPS = 200 if ON_GPU else 4
BOARDS = {"size": (272, 499), "bands": 214} if ON_GPU else {"size": (40, 52), "bands": 16}
GPU_TESTS = ["tests/training", "tests/data", "tests/inference", "-k", "cuda or gpu"]


def now():
    if ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def eager_step(plan):
    """Seconds a step, over the second half of the steps."""
    setup = set_up(plan)
    network, (inputs, labels) = setup.module.network.to(DEVICE), setup.data.crops[0].real()
    inputs, labels = {name: own.to(DEVICE) for name, own in inputs.items()}, labels.to(DEVICE)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    for _ in ("warming up", "timed"):
        start = now()
        for _ in range(STEPS // 2):
            optimiser.zero_grad()
            with torch.autocast(DEVICE.type, torch.bfloat16):
                loss = cross_entropy(network(inputs), labels, ignore_index=UNLABELLED)
            loss.backward()
            optimiser.step()
    return (now() - start) / (STEPS // 2)


def own_step(plan, folder):
    """The same for the real loop, with its crops, augmentation and losses."""
    times = []

    def clock(trainer, *_):
        if trainer.global_step in (STEPS // 2, STEPS):
            times.append(now())

    carry_out(plan, folder, callbacks=[LambdaCallback(on_train_batch_end=clock)])
    return (times[1] - times[0]) / (STEPS // 2)


def main():
    status = 0
    if ON_GPU:
        root = Path(__file__).parents[1]
        status = subprocess.call([sys.executable, "-m", "pytest", "-q", *GPU_TESTS], cwd=root)
    settings = [f"train.steps={STEPS}", f"train.validate_every={STEPS}", "model.pretrained=false"]
    settings += sys.argv[1:]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        dataset = write_dataset(folder / "boards", 8, registered=True, **BOARDS)
        store = fusion.Store(fusion.prepare(dataset, folder / "boards.h5").path)

        def planned(name, *more):
            return plan_run(fusion.load_recipe(name, [*settings, *more]), store)

        print("| recipe | train.compile | ms a step | × the eager loop |\n|---|---|--:|--:|")
        for name in ("fused-fast", "fused"):
            eager = eager_step(planned(name))
            for mode in ("false", "graphs") if ON_GPU else ("false",):
                own = own_step(planned(name, f"train.compile={mode}"), folder / f"{name}-{mode}")
                print(f"| `{name}` | {mode} | {1000 * own:.1f} | {eager / own:.2f} |", flush=True)

        for accelerator in dict.fromkeys((DEVICE.type, "cpu")):
            plans = [
                planned("fused-fast", f"seed={seed}", f"train.accelerator={accelerator}")
                for seed in range(3)
            ]
            runs = [carry_out(one, folder / f"{accelerator}-{one.recipe.seed}") for one in plans]
            print(f"mIoU on {accelerator}:", *(f"{run.scores().miou:.3f}" for run in runs))
    sys.exit(status)


if __name__ == "__main__":
    main()
