"""The W&B run that sums a study up."""

import hashlib
from typing import Any

from fusion.reporting import tables
from fusion.reporting.manifest import CACHE, REPORT
from fusion.reporting.results import Results
from fusion.reporting.summary import Summary
from fusion.tracking.session import Session, Tracking


def track_summary(results: Results, summary: Summary, tracking: Tracking) -> None:
    """Once for each set of finished runs."""
    if not summary.variants:
        return
    content = repr([results.manifest.baselines, [result.entry for result in results.runs]])
    digest = hashlib.sha256(content.encode()).hexdigest()[:16]
    config = {"study": summary.study, "simulated": summary.simulated}
    receipt = results.folder / CACHE / f"wandb-{digest}.json"

    def send(logger: Any) -> None:
        import wandb

        shown = [
            tables.run_table(results),
            tables.variant_table(results, summary),
            *tables.comparison_tables(results, summary),
            *tables.class_tables(summary),
            tables.cost_table(summary),
            tables.probe_table(summary),
        ]
        for table in shown:
            header, *rows = table.flat()
            logger.log({f"study/{table.name}": wandb.Table(columns=header, data=rows)})
        page = (results.folder / REPORT).read_text("utf-8")
        logger.log({"study/report": wandb.Html(page, inject=False, data_is_not_path=True)})
        logger.summary.update({"question": summary.question, "answer": summary.answer})

    with Session(tracking.of("summary"), "summary", config, receipt) as session:
        session.complete(send)
    tracking.say_how_to_sync()
