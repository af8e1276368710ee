"""fusion prepare"""

from pathlib import Path
from typing import Annotated

import typer

from fusion.cli.options import Plugins


def prepare(
    source: Annotated[
        Path,
        typer.Argument(
            help="A dataset.yaml or its folder, PCB-Vision's folder or zip, "
            "or the folder of DeepPCB or of a YOLO, Pascal VOC, COCO, CVAT or LabelMe dataset."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The store to write, such as boards.h5.")],
    skip_unaligned: Annotated[
        bool,
        typer.Option(
            "--skip-unaligned", help="Leave boards that fail to align out of cross-modal work."
        ),
    ] = False,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN",
            help="Where a sample's board is in its name, as in '{group}_*', or none.",
        ),
    ] = None,
    plugin: Plugins = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a file that holds other data.")
    ] = False,
) -> None:
    """Read, calibrate and align a dataset into one store. Run it again to resume or update."""
    from fusion.store.building.prepare import prepare as make_store

    result = make_store(
        source,
        out,
        skip_unaligned=skip_unaligned,
        overwrite=overwrite,
        group_by=group_by,
        plugins=plugin or (),
    )
    parts = ", ".join(f"{len(boards)} {part}" for part, boards in result.split.items())
    state = "Wrote" if result.changed else "Already up to date:"
    holds = "one scene" if result.is_scene else f"{len(result.boards)} boards ({parts})"
    typer.echo(f"{state} {result.path}, {holds}.")
    if result.alignment_page:
        typer.echo(f"Check the alignments in {result.alignment_page}")
