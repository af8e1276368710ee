"""The scores of one-class classification, as metrics.json holds them."""

from fusion.tasks.classify.scores import ClassifyScores


class OneClassScores(ClassifyScores):
    """`best_threshold` is that of the scored samples. Only the validation split's is ever used."""

    auc: float | None
    best_threshold: float

    def choices(self) -> dict[str, float]:
        return {"threshold": self.best_threshold}
