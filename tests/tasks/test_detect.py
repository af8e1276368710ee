import csv
import json

import cv2
import numpy as np
import pytest

import fusion
from fusion.io.boxes import Boxes
from fusion.tasks.detect.box_coder import Target
from fusion.training.plan import plan_run
from registry import FusionError
from registry.augmentations.geometry import Affine, Flip

SMALL = {
    "model.encoders.tested": [
        {"name": "compact_cnn", "widths": [12], "stride": 4, "depth": 0},
        {"name": "compact_cnn", "widths": [24], "stride": 1, "depth": 1},
    ],
    "train": {"steps": 200, "validate_every": 200, "batch": 8, "crop": 48, "rate": 0.015},
}


@pytest.fixture(scope="module")
def run(deeppcb):
    return fusion.train("defects", deeppcb / "store.h5", deeppcb / "run", SMALL)


def files(deeppcb, number=20):
    folder = deeppcb / "group1/1"
    return {"tested": folder / f"{number}_test.jpg", "template": folder / f"{number}_temp.png"}


def test_deeppcbs_validation_comes_from_its_training_part(deeppcb, make_pair):
    store = fusion.Store(deeppcb / "store.h5")
    split = store.split()
    assert split["test"] == ("20", "21", "22", "23") and split["val"]
    assert sorted(map(int, split["train"] + split["val"])) == [*range(20)]
    assert store.boxes("3").corners.tolist() == [box[:4] for box in make_pair(3)[2]]
    assert [store.classes[label] for label in store.boxes("3").labels] == ["copper", "pin-hole"]


@pytest.mark.parametrize("reductions", [[1], [1, 2]])
def test_targets_follow_the_pixels_through_any_geometry(deeppcb, reductions):
    changes = {"data.reductions": reductions, "train.crop": 32, "train.batch": 64}
    plan = plan_run(fusion.load_recipe("defects", changes), fusion.Store(deeppcb / "store.h5"))
    crops = plan.record.task.crops(plan.selection(), [Flip({}), Affine({}, 20)], 2)
    inputs, targets = crops[0].real()
    changed = (inputs["tested"] - inputs["template"])[:, 0].numpy()
    peaks = np.argwhere(targets[..., 0, Target.PEAK].numpy() == 1)
    assert len(peaks) > 20
    for crop, row, column in peaks:
        darker = targets[crop, row, column, 0, Target.LABEL] == 4
        assert changed[crop, 2 * row, 2 * column] * (-1 if darker else 1) > 0.5


def test_it_learns_and_scores_at_the_threshold_from_validation(run, command):
    status, out, _ = command("evaluate", run.folder, "--json")
    scores = json.loads(out)
    assert status == 0 and scores["map50"] > 0.9 and scores["f1"] > 0.85
    assert scores["threshold"] == run.outcome.chosen["threshold"]
    assert scores["per_class"]["open"]["ap"] is None
    assert "mAP50 " in command("evaluate", run.folder)[1]


def test_predict_writes_the_boxes_and_checks_the_placement(
    run, deeppcb, make_pair, command, tmp_path
):
    truth = Boxes.from_rows(make_pair(20)[2])
    x, y = truth.centres[0]
    (tmp_path / "parts.csv").write_text(f"designator,x,y,class\n=C1,{x},{y},copper\nS,150,9,spur")
    named = [f"{name}={path}" for name, path in files(deeppcb).items()]
    words = ["predict", run.folder, *named, "--out", tmp_path / "out"]
    assert command(*words, "--expected", tmp_path / "parts.csv")[0] == 0

    found = json.loads((tmp_path / "out/boxes.json").read_text())
    found.sort(key=lambda box: box["box"][0])
    assert [box["label"] for box in found] == ["copper", "pin-hole"]
    assert np.array([box["box"] for box in found]) == pytest.approx(truth.corners, abs=4)
    rows = csv.DictReader((tmp_path / "out/placement.csv").read_text().splitlines())
    expected = [("'=C1", "present"), ("S", "missing"), ("", "unexpected")]
    assert [(row["designator"], row["status"]) for row in rows] == expected

    (tmp_path / "parts.csv").write_text("designator,x,y,class")
    assert "another result" in command(*words, "--expected", tmp_path / "parts.csv")[2]
    assert "no use for flip" in command(*words, "--flip")[2]


@pytest.mark.parametrize("tiling", [{"tile": 64, "overlap": 32}, {"tile": 40}])
def test_tiles_find_what_the_whole_board_does(run, deeppcb, tiling):
    predictor = fusion.load(run)
    whole = predictor.predict(files(deeppcb)).boxes
    recipe = run.recipe.model_copy(update={"predict": type(run.recipe.predict)(**tiling)})
    record = run.record.model_copy(update={"recipe": recipe})
    tiled = fusion.load(type(run)(run.folder, record)).predict(files(deeppcb)).boxes
    assert tiled.rows() == pytest.approx(whole.rows(), abs=0.5)


def test_a_pair_that_is_not_registered_is_aligned(run, make_pair):
    template, tested, boxes = make_pair(21)
    turn = cv2.getRotationMatrix2D((60, 40), 4, 1) + np.array([[0, 0, 9], [0, 0, 6]])
    moved = cv2.warpAffine(template, turn, template.shape[::-1], borderValue=255)
    found = fusion.load(run).predict(tested=tested, template=moved).boxes
    assert len(found) == 2 and found.iou(Boxes.from_rows(boxes)).max(0).min() > 0.5


def test_grey_pictures_saved_in_colour_give_the_same_boxes(run, make_pair):
    template, tested, _ = make_pair(22)
    predictor = fusion.load(run)
    grey = predictor.predict(tested=tested, template=template)
    coloured = predictor.predict(tested=np.dstack([tested] * 3), template=template)
    assert coloured.as_json() == grey.as_json() != []
    assert len(predictor.predict(tested=template[:1, :1], template=template[:1, :1]).boxes) == 0


def test_an_export_finds_the_same_boxes(run, deeppcb, tmp_path):
    fusion.export(run, tmp_path / "defects.onnx")
    exported, own = (fusion.load(one)(files(deeppcb)) for one in (tmp_path / "defects.onnx", run))
    order = [np.argsort(one.boxes.labels) for one in (exported, own)]
    assert exported.boxes[order[0]].rows() == pytest.approx(own.boxes[order[1]].rows(), abs=0.5)


def test_a_study_compares_modalities_on_the_boxes_of_masks(tiny_store, quick, tmp_path):
    changes = [*quick, "base=detect-fused", "seeds=[0]"]
    summary = fusion.ablate("modalities", tiny_store, tmp_path, changes, jobs=1).summary
    assert summary.metric == "map" and not summary.failures
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))
    assert {row["variant"] for row in rows} == {"rgb", "hsi", "fused"} and "map50" in rows[0]
    assert "image/jpeg" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("recipe", ["detect", "detect-anchors", "paper/yolov3", "paper/yolov4"])
def test_every_recipe_has_a_loss_that_reaches_its_first_layer(recipe, tiny_store, quick):
    plan = plan_run(fusion.load_recipe(recipe, quick), tiny_store)
    task, selection = plan.record.task, plan.selection()
    network = task.network(selection.modalities)
    crops = task.crops(selection, [], network.cell)
    inputs, targets = crops[0].real()
    sum(task.loss(crops.class_counts)(network(inputs), targets).values()).backward()
    assert next(network.parameters()).grad.abs().sum() > 0
    assert (
        targets.shape[3]
        == len(plan.recipe.model.anchors or [1])
        == (1 if recipe == "detect" else 9)
    )


def test_segmentation_refuses_a_store_of_boxes(deeppcb, tmp_path):
    with pytest.raises(FusionError, match="labelled with boxes"):
        fusion.train("defects", deeppcb / "store.h5", tmp_path, ["task=segment"])
