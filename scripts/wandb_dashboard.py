"""Save a dashboard for studies in a W&B project. It needs a login and wandb-workspaces.

python scripts/wandb_dashboard.py ENTITY PROJECT
"""

import argparse

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces


def dashboard(entity: str, project: str, metric: str = "miou") -> workspaces.Workspace:
    variant = panels.Config("variant")
    curves = [
        panels.LinePlot(
            title=title,
            x="step",
            y=[key],
            groupby=variant,
            groupby_aggfunc="mean",
            groupby_rangefunc="minmax",
        )
        for key, title in ((f"val_{metric}", f"Validation {metric}"), ("loss", "Training loss"))
    ]
    scores = [
        panels.BarPlot(
            title=f"{split} {metric}",
            metrics=[f"{split}/{metric}"],
            groupby=variant,
            groupby_aggfunc="mean",
            groupby_rangefunc="stddev",
        )
        for split in ("val", "test")
    ]
    size = panels.ScatterPlot(
        title="Accuracy against size", x="parameters", y=f"test/{metric}", log_x=True
    )
    confusion = panels.CustomChart.from_table(
        "test/confusion_table",
        {name: name for name in ("Actual", "Predicted", "nPredictions")},
        {"title": "Confusion on test"},
    )
    confusion.chart_name = "wandb/confusion_matrix/v1"

    sections = {
        "Verdict": [
            panels.WeavePanelSummaryTable(table_name="study/comparisons"),
            panels.WeavePanelSummaryTable(table_name="study/variants"),
            panels.MediaBrowser(media_keys=["study/report"]),
        ],
        "Scores": [*scores, size],
        "Learning curves": curves,
        "Classes": [panels.WeavePanelSummaryTable(table_name="test/classes"), confusion],
        "Samples": [
            panels.MediaBrowser(media_keys=[key]) for key in ("val_overlays", "test/overlays")
        ],
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="Fusion studies",
        sections=[
            workspaces.Section(name=name, panels=own, is_open=True)
            for name, own in sections.items()
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entity")
    parser.add_argument("project")
    arguments = parser.parse_args()
    print(dashboard(arguments.entity, arguments.project).save().url)
