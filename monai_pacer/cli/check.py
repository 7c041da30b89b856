"""Report the images, spacing and labels, and every problem, before any training."""

from __future__ import annotations

import argparse
from pathlib import Path

from monai_pacer.cli.parser import add_images, add_landmarks, spacing_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_images(parser)
    add_landmarks(parser, required=False)
    parser.add_argument(
        "--out", type=Path, default=Path("check.png"), metavar="PNG", help="the picture of the labels (check.png)"
    )


def run(arguments: argparse.Namespace) -> int:
    from monai_pacer.data.checks import check_dataset
    from monai_pacer.data.label_picture import draw_labels

    options = spacing_options(arguments)
    report = check_dataset(arguments.images, arguments.landmarks, options, decode="all")
    print(report.summary())
    if report.labels is not None and report.labels.points:
        for path in draw_labels(report, options, arguments.out):
            print(f"The labels are drawn in {path}.")
    return 2 if report.problems else int(bool(report.unreadable))
