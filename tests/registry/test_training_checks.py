from pathlib import Path

import lightning
import pytest
import torch
from torch.optim.lr_scheduler import LambdaLR

from registry.catalogue import OPTIMISERS, SCHEDULES
from registry.testing import check_callback, check_logger, check_optimiser, check_schedule


@pytest.mark.parametrize("name", [*OPTIMISERS.all(), "RAdam", "NAdam", "Adagrad", "RMSprop"])
def test_optimisers_conform(name):
    check_optimiser(name)


@pytest.mark.parametrize("name", [*SCHEDULES.all(), "OneCycleLR", "ReduceLROnPlateau"])
def test_schedules_conform(name):
    check_schedule(name)


def test_lightnings_own_conform():
    check_callback("EarlyStopping", monitor="val_loss")
    check_logger("CSVLogger")


class Forgetful(torch.optim.SGD):
    def __init__(self, groups):
        super().__init__(groups)
        self.count = 0

    def step(self, closure):
        self.count += 1
        self.param_groups[0]["lr"] *= 1 + 1 / self.count
        return super().step(closure)


def overshooting(optimiser, steps):
    return LambdaLR(optimiser, lambda step: 1 - 2 * step / steps)


class KeepsAPath(lightning.Callback):
    def state_dict(self):
        return {"folder": Path()}


class NeverLoads(lightning.Callback):
    count = 0

    def on_train_batch_end(self, *_):
        self.count += 1

    def state_dict(self):
        return {"count": self.count}


class WrongHook(lightning.Callback):
    def on_validation_end(self, trainer):
        pass


@pytest.mark.parametrize(
    ("check", "subject", "complaint"),
    [
        (check_optimiser, Forgetful, "differently after a resume"),
        (check_schedule, overshooting, "negative"),
        (check_callback, KeepsAPath, "may hold only tensors"),
        (check_callback, NeverLoads, "must take back"),
        (check_callback, WrongHook, "fails in training"),
    ],
)
def test_a_faulty_plug_in_is_told_what_to_change(check, subject, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check(subject)
