"""scikit-learn's models by name, and their files, which hold no code."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from fusion.recipe.schema import Spec
from registry import FusionError, unknown

ESTIMATORS = {
    "tree": lambda: [DecisionTreeClassifier()],
    "forest": lambda: [RandomForestClassifier(n_jobs=-1)],
    # A search tree would be one more type to trust, and is no quicker on many columns.
    "knn": lambda: [KNeighborsClassifier(algorithm="brute")],
    "logistic": lambda: [LogisticRegression(max_iter=2000)],
    "svm": lambda: [SVC(break_ties=True)],
    "nystroem_svm": lambda: [Nystroem(n_components=300), LinearSVC()],
}
TRUSTED = ["sklearn.tree._tree.Tree"]
"""Beyond skops's own list. A tree's links are checked when it is loaded."""
NEVER = -30.0
"""The logit of a class that the model rules out, or never saw."""


def make_estimator(spec: Spec, seed: int) -> Pipeline:
    """The named model on standardised columns. The options are scikit-learn's own."""
    if spec.name not in ESTIMATORS:
        raise unknown("classical model", spec.name, ESTIMATORS)
    steps = ESTIMATORS[spec.name]()
    owners = {option: step for step in steps for option in step.get_params()}
    for step in steps:
        if "random_state" in step.get_params():
            step.set_params(random_state=seed)
    for option, value in spec.options.items():
        if option not in owners:
            raise unknown(f"option of the classical model {spec.name!r}", option, owners)
        owners[option].set_params(**{option: value})
    return make_pipeline(StandardScaler(), *steps)


def logits_of(estimator: Pipeline, table: np.ndarray, classes: int) -> np.ndarray:
    """(n, classes) log probabilities or, from an SVM, its margins."""
    if hasattr(estimator, "predict_proba"):
        found = np.log(np.maximum(estimator.predict_proba(table), np.exp(NEVER)))
    elif (found := estimator.decision_function(table)).ndim == 1:
        found = np.outer(found, [-1, 1])
    logits = np.full((len(table), classes), min(NEVER, found.min() - 1), np.float32)
    logits[:, estimator.classes_] = found
    return logits


def as_bytes(estimator: Pipeline) -> bytes:
    """Refuses, before anything is written, a model that could not be loaded again."""
    content = skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    if others := set(skops.io.get_untrusted_types(data=content)) - set(TRUSTED):
        raise FusionError(
            f"With these options the model holds {min(others)}, which is not safe to load. "
            "Choose other options."
        )
    return content


def size_of(content: bytes) -> int:
    """How many numbers, or nodes of trees, a saved model holds."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        arrays = (name for name in archive.namelist() if name.endswith(".npy"))
        return sum(np.load(archive.open(name)).size for name in arrays)


def read_estimator(path: Path) -> Pipeline:
    try:
        estimator = skops.io.load(path, trusted=TRUSTED)
        last = estimator[-1]
        for tree in getattr(last, "estimators_", [last] if hasattr(last, "tree_") else []):
            _check_links(tree.tree_, last.n_features_in_)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise FusionError(
            f"{path} is missing, damaged or not safe to load ({cause}). Copy the run again."
        ) from None
    return estimator


def _check_links(tree: Any, columns: int) -> None:
    """scikit-learn follows a tree's links without checking them."""
    if not 0 < tree.node_count <= tree.capacity:
        raise ValueError("a tree has the wrong number of nodes")
    (inner,) = np.nonzero(tree.children_left != -1)
    children = np.stack([tree.children_left[inner], tree.children_right[inner]])
    asked = tree.feature[inner]
    if (
        (children <= inner) | (children >= tree.node_count) | (asked < 0) | (asked >= columns)
    ).any():
        raise ValueError("a tree points outside itself")
