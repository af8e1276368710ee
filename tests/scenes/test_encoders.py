import numpy as np
import pytest
import torch
from scipy.linalg import eigh
from scipy.ndimage import uniform_filter

from registry import Modality
from registry.encoders.local_means import LocalMeans
from registry.encoders.mnf import Mnf


def means_of(encoder, values):
    """What the encoder's network is given, and then returns as it is."""
    encoder.read = torch.nn.Identity()
    return encoder(values)[0].numpy()


def test_mnf_solves_the_generalised_eigenproblem(farm):
    cube = farm.cube.astype(float) * np.geomspace(1, 300, 12)
    steps = np.vstack([np.diff(cube, axis=axis).reshape(-1, 12) for axis in (0, 1)])
    spectra = cube.reshape(-1, 12)
    expected = spectra @ eigh(np.cov(spectra.T), steps.T @ steps)[1][:, :-3:-1]

    stem, given = Mnf(Modality("hsi", 12), 2, whiten=1), torch.tensor(cube).permute(2, 0, 1)[None]
    stem.fit([given])
    found = stem(given)[0].flatten(1).numpy()
    assert np.abs(np.corrcoef(found, expected.T)[:2, 2:]) == pytest.approx(np.eye(2), abs=1e-3)
    assert found.std(1) == pytest.approx(1, abs=1e-3)


def test_mnf_survives_constant_and_repeated_bands():
    band = torch.rand(1, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    cube = torch.cat([band, band, torch.ones_like(band)], 1)
    stem = Mnf(Modality("hsi", 3))
    stem.fit([cube])
    assert 0.1 < stem(cube).abs().max() < 10


def test_a_tolerant_mean_is_a_box_filter():
    values = torch.rand(1, 1, 9, 11, generator=torch.Generator().manual_seed(0))
    encoder = LocalMeans(Modality("dsm", 1), levels=1, tolerance=1e5, spread=0).eval()
    total, count = (uniform_filter(x[0, 0], 3, mode="constant") for x in (values, values * 0 + 1))
    assert means_of(encoder, values)[1] == pytest.approx(total / count, abs=1e-4)


@pytest.mark.parametrize("is_training", [False, True])
def test_means_remove_noise_and_stop_at_an_edge(is_training):
    step = 20.0 * (torch.arange(40) >= 17).expand(2, 1, 30, 40)
    values = step + torch.randn(step.shape, generator=torch.Generator().manual_seed(0))
    encoder = LocalMeans(Modality("dsm", 1), tolerance=8, spread_tolerance=8, noise=0).train(
        is_training
    )
    encoder.fit([values])
    error = means_of(encoder, values)[-1] - step[0, 0].numpy()
    assert np.abs(error).max() < 0.5
