"""The rows of the accuracy table, and the data that each trains on."""

from __future__ import annotations

import csv
import shutil
import subprocess
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

CEPHALOGRAMS, FETAL_HEADS = "cephalograms", "fetal_head"
DRAWS = ("5a", "5b", "5c")
SUGGESTED = "suggested"
# Cut to what 2 cores do in somewhat more than the default detector's time.
_UNET_PLAN = {
    "view_size": [256, 320],
    "batch_size": 2,
    "steps_per_epoch": 75,
    "warmup_epochs": 4,
    "epochs_per_stage": 1,
}


@dataclass(frozen=True)
class Row:
    """One training run.

    Attributes:
        anatomy: the folder under the data.
        shots: the file under its ``shots/`` that gives the only labels, or ``"suggested"`` for five picks.
        options: entries of the training config that differ from the defaults.
        spoiled: whether a fifth of the pool is replaced by unusable images.
    """

    anatomy: str
    shots: str
    options: dict[str, Any] = field(default_factory=dict)
    spoiled: bool = False

    @property
    def start(self) -> str:
        """Rows with the same value train alike until their first stage, so they share that part."""
        before_stages = {name: value for name, value in self.options.items() if name not in ("gate", "cap")}
        return f"{self.anatomy}-{self.shots}-{zlib.crc32(repr((before_stages, self.spoiled)).encode()):08x}"

    def spacing(self, data: Path) -> float | str:
        return 0.1 if self.anatomy == CEPHALOGRAMS else str(data / self.anatomy / "spacing.csv")

    def labels(self, data: Path, work: Path) -> Path:
        if self.shots != SUGGESTED:
            return data / self.anatomy / "shots" / f"{self.shots}.csv"
        if not (path := work / f"{self.anatomy}-suggested.csv").is_file():
            _label_suggestions(data / self.anatomy, self.spacing(data), path)
        return path

    def images(self, data: Path, work: Path) -> Path:
        clean = data / self.anatomy / "train"
        if not self.spoiled:
            return clean
        if not (folder := work / f"images-{self.start}").is_dir():
            _spoil(clean, self.labels(data, work), data / FETAL_HEADS / "train", folder)
        return folder


def _gates(names: tuple[str, ...]) -> dict[str, Row]:
    return {
        f"{draw}-{name.partition(':')[0]}": Row(CEPHALOGRAMS, draw, {"gate": name}) for name in names for draw in DRAWS
    }


ROWS = {
    **_gates(("ere",)),
    "fetal-10a": Row(FETAL_HEADS, "10a"),
    "1a": Row(CEPHALOGRAMS, "1a"),
    **_gates(("none", "all")),
    "spoiled-ere": Row(CEPHALOGRAMS, "5a", {"cap": 80}, spoiled=True),
    "spoiled-all": Row(CEPHALOGRAMS, "5a", {"gate": "all"}, spoiled=True),
    "suggested": Row(CEPHALOGRAMS, SUGGESTED),
    "10a": Row(CEPHALOGRAMS, "10a"),
    **_gates(("random", "fixed:1")),
    **{
        f"unet-{gate}": Row(CEPHALOGRAMS, "5a", {"detector": "unet", "gate": gate, "plan": _UNET_PLAN})
        for gate in ("none", "ere", "all")
    },
    **{
        f"unet-spoiled-{name}": Row(CEPHALOGRAMS, "5a", {"detector": "unet", "plan": _UNET_PLAN, **gate}, spoiled=True)
        for name, gate in (("ere", {"cap": 80}), ("all", {"gate": "all"}))
    },
    "plain": Row(CEPHALOGRAMS, "5a", {"plan": {"shape_prior": False, "mode_smoothing": 0, "average_decay": 0}}),
    "quick": Row(CEPHALOGRAMS, "5a", {"preset": "quick"}),
    "thorough": Row(CEPHALOGRAMS, "5a", {"preset": "thorough"}),
}
SPOILED_PREFIX = "spoiled-"


def _label_suggestions(anatomy: Path, spacing: float | str, path: Path) -> None:
    """Play the user: run ``suggest``, and take the true points of its five picks alone."""
    picks = path.with_suffix(".picks.csv")
    options = ["--images", anatomy / "train", "--spacing", str(spacing), "--count", "5", "--out", picks]
    subprocess.run([sys.executable, "-m", "monai_pacer", "suggest", *options], check=True)
    chosen = {row["image"] for row in csv.DictReader(picks.read_text("utf-8-sig").splitlines())}
    header, *lines = (anatomy / "train.csv").read_text().splitlines()
    path.write_text("\n".join([header, *(line for line in lines if line.partition(",")[0] in chosen)]))


def _spoil(clean: Path, labels: Path, other_anatomy: Path, folder: Path) -> None:
    """Copy ``clean``, replacing a fifth of its pool by other anatomy, mirror images and bad crops, in turn."""
    partial = folder.with_suffix(".partial")
    partial.mkdir(parents=True, exist_ok=True)
    with labels.open() as file:
        labelled = {row["image"] for row in csv.DictReader(file)}
    pool = sorted(path.name for path in clean.iterdir() if path.name not in labelled)
    random = np.random.default_rng(0)
    spoiled = random.permutation(pool)[: round(len(pool) / 5)].tolist()
    for name in {*labelled, *pool} - set(spoiled):
        shutil.copyfile(clean / name, partial / name)
    for number, (name, other) in enumerate(zip(spoiled, sorted(other_anatomy.iterdir()), strict=False)):
        image: Image.Image = Image.open(clean / name).convert("L")
        if number % 3 == 0:
            image = ImageOps.fit(Image.open(other).convert("L"), image.size)
        elif number % 3 == 1:
            image = ImageOps.mirror(image)
        else:
            left, top = random.integers(2, size=2) * 0.4 * np.array(image.size)
            image = image.crop((left, top, left + 0.6 * image.width, top + 0.6 * image.height))
        image.save(partial / f"{SPOILED_PREFIX}{name}", quality=92)
    partial.rename(folder)
