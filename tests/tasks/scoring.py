from fusion.tasks.metrics import SampleMetrics


def score(task, pairs):
    """The scores of (predicted, truth) pairs, as samples named 0, 1 and so on."""
    metrics = SampleMetrics(task)
    for index, pair in enumerate(pairs):
        metrics.update(str(index), *pair)
    return metrics.compute()
