"""A random forest from features to coverage labels, and what it relies on."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from fusion.io.parallel import cores

TREES = 60
CHANGES_AT_ONCE = 2**22


def labels_of(coverage: np.ndarray) -> np.ndarray:
    """0 for a window with no component, to 10 for one that is all component."""
    return np.rint(coverage * 10).astype(np.uint8)


class Forest:
    def __init__(self, table: np.ndarray, coverage: np.ndarray) -> None:
        self.model = RandomForestClassifier(
            TREES, min_samples_leaf=5, random_state=0, n_jobs=cores()
        ).fit(table, labels_of(coverage))
        self.levels = self.model.classes_ / 10

    @property
    def gini(self) -> np.ndarray:
        return self.model.feature_importances_

    def predict(self, table: np.ndarray) -> np.ndarray:
        """The expected coverage, between 0 and 1."""
        return self.model.predict_proba(table) @ self.levels

    def shuffled_errors(
        self, table: np.ndarray, donors: np.ndarray, coverage: np.ndarray, groups: np.ndarray
    ) -> np.ndarray:
        """(groups, columns): how much each group's mean squared error grows when one column at a
        time is taken from `donors`. It equals one prediction a column, at the cost of a few."""
        members = (groups == np.unique(groups)[:, None]).astype(float)
        errors, growth = self.predict(table) - coverage, np.zeros((len(members), table.shape[1]))
        step = max(CHANGES_AT_ONCE // table.shape[1], 1)
        for rows in (slice(start, start + step) for start in range(0, len(table), step)):
            change = np.zeros(table[rows].shape)
            for tree in self.model.estimators_:
                self._add_changes(change, tree, table[rows], donors[rows])
            change /= TREES
            growth += members[:, rows] @ (change * (change + 2 * errors[rows, None]))
        return growth / members.sum(1, keepdims=True)

    def _add_changes(
        self, change: np.ndarray, tree: Any, table: np.ndarray, donors: np.ndarray
    ) -> None:
        """Only a column that turns a window off its path through the tree changes the answer."""
        nodes, paths = tree.tree_, tree.decision_path(table, check_input=False)
        asked, limits, answers = nodes.feature, nodes.threshold, nodes.value[:, 0] @ self.levels
        children = np.stack([nodes.children_left, nodes.children_right])

        row, node = np.repeat(np.arange(len(table)), np.diff(paths.indptr)), paths.indices
        column, limit = asked[node].clip(0), limits[node]
        turned = (table[row, column] > limit) != (donors[row, column] > limit)
        turns = np.flatnonzero(turned & (asked[node] >= 0))
        turns = turns[np.unique(row[turns] * table.shape[1] + column[turns], return_index=True)[1]]
        row, node, column = row[turns], node[turns], column[turns]

        moving, donated = np.arange(len(node)), donors[row, column]
        while len(moving := moving[asked[node[moving]] >= 0]):
            here = node[moving]
            is_donated = asked[here] == column[moving]
            value = np.where(is_donated, donated[moving], table[row[moving], asked[here]])
            node[moving] = children[(value > limits[here]).astype(int), here]
        change[row, column] += answers[node] - answers[paths.indices[paths.indptr[row + 1] - 1]]
