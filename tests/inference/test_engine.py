from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import fusion
from fusion.data.view import View
from fusion.inference.backends.folding import folded
from fusion.inference.backends.probing import measure_reach, pointwise_output
from fusion.inference.restoring import restore
from fusion.inference.tiling import Strip, Tiling
from fusion.io.envi import write_envi
from fusion.model.hardware import Hardware
from fusion.store.reader import StoredScene
from registry import FusionError, Level
from registry.blocks import conv_block

FLOAT32 = Hardware(torch.device("cpu"), bfloat16=False)


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs["x"] if isinstance(inputs, dict) else inputs)


def view_of(run, **arrays):
    return View(
        StoredScene(arrays["hsi"].shape[:2], dict.fromkeys(arrays, 1), arrays, ()), run.recipe.data
    )


def in_tiles(run, tile, accelerator):
    model = restore(run, accelerator)
    recipe = fusion.load_recipe(run.recipe, {"predict.tile": tile})
    return replace(model, task=replace(model.task, recipe=recipe))


def logits_of(model, view):
    return np.concatenate([strip.logits for strip in model.strips(view)], 1)


@pytest.mark.parametrize("recipe", ["hsi", "fused"])
def test_tiled_and_folded_logits_are_the_plain_networks(recipe, trained, long_cube):
    run, long_cube = trained(recipe), np.vstack([long_cube, long_cube])
    arrays = {"hsi": long_cube}
    if recipe == "fused":
        scale = run.recipe.data.scales["rgb"]
        arrays["rgb"] = long_cube[..., :3].repeat(scale, 0).repeat(scale, 1)
    model = replace(in_tiles(run, 48, "cpu"), hardware=FLOAT32)
    tiling = model.engine.tiling(long_cube.shape[:2], model.task.recipe.predict)
    assert tiling.is_exact and len(tiling.windows()) > 1

    with torch.no_grad():
        inputs = {name: torch.tensor(one).permute(2, 0, 1)[None] for name, one in arrays.items()}
        expected = model.network(inputs)[0].numpy()
    assert np.allclose(logits_of(model, view_of(run, **arrays)), expected, atol=2e-4)


def test_the_number_of_threads_changes_no_logit(trained, long_cube):
    run, before = trained("hsi"), torch.get_num_threads()
    found = []
    for count in (1, 3):
        torch.set_num_threads(count)
        found.append(logits_of(restore(run, "cpu"), view_of(run, hsi=long_cube)))
        assert torch.get_num_threads() == count
    torch.set_num_threads(before)
    assert np.allclose(*found, atol=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_processors_labels(trained, long_cube):
    run = trained("hsi")
    view = view_of(run, hsi=long_cube)
    on_gpu = in_tiles(run, 64, "cuda").labels(view)
    assert (on_gpu == restore(run, "cpu").labels(view)).mean() > 0.99


@pytest.mark.parametrize("seed", range(20))
def test_joined_tiles_put_every_pixel_back_in_its_place(seed):
    rng = np.random.default_rng(seed)
    shape, overlap = tuple(rng.integers(1, 150, 2).tolist()), int(rng.integers(0, 17))
    whole, valid = rng.random((2, *shape), np.float32), rng.random(shape) > 0.5
    tiling = Tiling.of(shape, (32, 40), overlap, 2 ** int(rng.integers(5)), exact=seed % 2 == 0)
    tiles = (Strip(whole[:, y, x].copy(), valid[y, x]) for y, x in tiling.windows())
    strips = list(tiling.joined(tiles))
    assert np.array_equal(np.concatenate([strip.logits for strip in strips], 1), whole)
    assert np.array_equal(np.concatenate([strip.valid for strip in strips]), valid)


@pytest.mark.parametrize(
    ("function", "reach"),
    [
        (nn.Conv2d(2, 2, 1), 0),
        (nn.Sequential(nn.Conv2d(2, 2, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 1, 1)), 3),
        (nn.Conv2d(2, 2, (1, 3), padding=(0, 40), dilation=40), 40),
        (lambda x: x - x.mean((2, 3), keepdim=True), None),
        (lambda x: x.cumsum(2), None),
        (lambda x: x + torch.arange(x.shape[3]), None),
    ],
)
def test_reach_is_measured(function, reach):
    assert measure_reach(Applied(function), {"x": Level(2, 1)}, 1, 4).pixels == reach
    assert pointwise_output(Applied(function), 2) == (2 if reach == 0 else None)


def test_folding_keeps_the_answer_even_where_it_cannot_fold():
    block, given = conv_block(3, 3).eval(), torch.randn(1, 3, 8, 8)
    block[1].running_mean += 1
    assert not any(isinstance(one, nn.BatchNorm2d) for one in folded(block, given).modules())

    class Reusing(nn.Sequential):
        def forward(self, values):
            between = self[0](values)
            return self[1](between) + between

    for module in (block, Reusing(block[0], block[1])):
        assert torch.allclose(folded(module, given)(given), module(given), atol=1e-5)


@pytest.mark.parametrize(("block", "lines"), [(8, 1), (40, 7), (128, 1000)])
def test_a_stream_gives_the_whole_cubes_labels_within_its_delay(block, lines, trained, long_cube):
    predictor = fusion.load(trained("hsi"))
    stream, expected = predictor.stream(block), predictor(hsi=long_cube).labels
    assert len(np.unique(expected)) > 1
    for _ in range(2):
        found = []
        for start in range(0, len(long_cube), lines):
            found.extend(stream.push(long_cube[start : start + lines]))
            assert min(start + lines, len(long_cube)) - len(found) <= stream.delay
        found.extend(stream.finish())
        assert np.shape(found) == expected.shape and (found == expected).mean() > 0.9995


def test_a_stream_takes_two_cameras_on_one_grid(trained, cube, photo):
    predictor = fusion.load(trained("fused"))
    stream, parts = predictor.stream(), zip(np.split(photo, 8), np.split(cube, 8), strict=True)
    found = [*(stream.push(rgb=rgb, hsi=hsi) for rgb, hsi in parts), stream.finish()]
    assert np.array_equal(np.concatenate(found), predictor(rgb=photo, hsi=cube).labels)
    with pytest.raises(FusionError, match="one grid"):
        stream.push(rgb=photo[:3], hsi=cube)


def test_a_stream_refuses_other_lines_and_raw_counts(trained, cube):
    predictor = fusion.load(trained("hsi"))
    with pytest.raises(FusionError, match="raw counts"):
        predictor.stream().push(cube * 4000)
    stream = predictor.stream()
    stream.push(cube[0])
    with pytest.raises(FusionError, match="differ in size"):
        stream.push(cube[1, :-1])


def test_references_calibrate_a_stream_and_a_board_alike(trained, cube, tmp_path):
    predictor, counts = fusion.load(trained("hsi")), (100 + 4000 * cube.clip(0)).astype(np.uint16)
    references = {
        f"hsi.{name}": write_envi(tmp_path / f"{name}.hdr", np.full_like(counts[:3], level))
        for name, level in (("white", 4100), ("dark", 100))
    }
    stream, expected = predictor.stream(references=references), predictor(references, hsi=counts)
    assert np.array_equal(np.concatenate([stream.push(counts), stream.finish()]), expected.labels)
    assert (expected.labels == predictor(hsi=cube).labels).mean() > 0.99


def test_global_context_keeps_its_tiling_and_refuses_to_stream(trained):
    run = trained("hsi", "model.decoder=deeplabv3plus")
    predictor = fusion.load(run)
    tiling = predictor.engine.tiling((900, 900), run.recipe.predict)
    assert (tiling.is_exact, tiling.overlap, len(tiling.windows())) == (False, 128, 4)
    with pytest.raises(FusionError, match="cannot stream"):
        predictor.stream()
