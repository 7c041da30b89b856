"""Train every row of the accuracy tables that is not done yet, then write the tables into docs/benchmarks.md.

Each row is saved as it finishes, so the command can be stopped and repeated. Empty the work folder after a change.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from page import add_folders, table, write_section
from rows import DRAWS, ROWS

Result = dict[str, Any]


def _draws(gate: str) -> list[str]:
    return [f"{draw}-{gate}" for draw in DRAWS]


TABLES = {
    "labels": {
        "Cephalograms, 1 label": ["1a"],
        "Cephalograms, 5 labels": _draws("ere"),
        "Cephalograms, 5 suggested labels": ["suggested"],
        "Cephalograms, 10 labels": ["10a"],
        "Fetal heads, 10 labels": ["fetal-10a"],
    },
    "gates": {
        "Labels only, `none`": _draws("none"),
        "`all`": _draws("all"),
        "`random`": _draws("random"),
        "`fixed:1`": _draws("fixed"),
        "Spoiled pool, `ere` with `--cap 80`": ["spoiled-ere"],
        "Spoiled pool, `all`": ["spoiled-all"],
    },
    "variants": {
        "U-Net, `none`": ["unet-none"],
        "U-Net, `ere`": ["unet-ere"],
        "U-Net, `all`": ["unet-all"],
        "U-Net, spoiled pool, `ere` with `--cap 80`": ["unet-spoiled-ere"],
        "U-Net, spoiled pool, `all`": ["unet-spoiled-all"],
        "Plain method": ["plain"],
        "`--preset quick`": ["quick"],
        "`--preset thorough`": ["thorough"],
    },
}


def spread(values: list[float], digits: int) -> str:
    """Return the mean, and the range if there are several."""
    mean = f"{np.mean(values):.{digits}f}"
    return mean if len(values) == 1 else f"{mean} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def accuracy_table(groups: dict[str, list[str]], results: dict[str, Result]) -> str:
    header = ["", "MRE, mm", "≤ 2 mm, %", "≤ 2.5", "≤ 3", "≤ 4", "95th, mm", "> 10 mm, %", "Seconds", "Peak GB"]
    lines = []
    for title, names in groups.items():
        if not all(name in results for name in names):
            lines.append([title, "not run", *[""] * (len(header) - 2)])
            continue
        runs = [results[name] for name in names]
        tests = [run["test"] for run in runs]
        marks = "†" * any(run["reused_start"] for run in runs) + "‡" * any(run["threads"] == 1 for run in runs)
        lines.append(
            [
                title,
                spread([test["mre"] for test in tests], 2),
                spread([test["sdr"]["2"] for test in tests], 1),
                *(f"{np.mean([test['sdr'][radius] for test in tests]):.1f}" for radius in ("2.5", "3", "4")),
                *(f"{np.mean([test[key] for test in tests]):.2f}" for key in ("p95", "beyond_10")),
                f"{np.mean([run['seconds'] for run in runs]):.0f}{marks}",
                f"{max(run['peak_gb'] for run in runs):.1f}",
            ]
        )
    return table(header, lines)


def gains_table(results: dict[str, Result]) -> str:
    pairs = {
        f"`{gate}`": list(zip(_draws("ere"), _draws(gate), strict=True)) for gate in ("none", "all", "random", "fixed")
    }
    pairs["`all`, spoiled pool"] = [("spoiled-ere", "spoiled-all")]
    lines = []
    for title, names in pairs.items():
        if all(control in results and ours in results for ours, control in names):
            gains = [100 - 100 * results[ours]["test"]["mre"] / results[other]["test"]["mre"] for ours, other in names]
            lines.append([title, ", ".join(f"{gain:+.1f}%" for gain in gains), f"{np.mean(gains):+.1f}%"])
    return table(["The ERE gate against", "Error removed, by draw", "Mean"], lines)


def stages_table(runs: list[Result]) -> str:
    header = ["Stage", "Admitted", "Threshold, mm", "Pool's ERE: 25th, 50th, 75th", "Pool's MRE"]
    lines = []
    for number, stages in enumerate(zip(*(run["stages"] for run in runs), strict=True), start=1):
        quartiles = np.mean([stage["ere_quartiles"] for stage in stages], axis=0)
        threshold = np.mean([stage["threshold"] for stage in stages])
        cells = [str(stages[0]["admitted"]), f"{threshold:.2f}", ", ".join(f"{value:.2f}" for value in quartiles)]
        lines.append([str(number), *cells, *_ranking(list(stages))])
    lines.append(["End", "", "", "", *_ranking([run["pool"] for run in runs])])
    return table([*header, "Spearman, images", "Spearman, landmarks"], lines)


def _ranking(scores: list[Result]) -> list[str]:
    return [
        f"{np.mean([score['mre'] for score in scores]):.2f}",
        spread([score["image_spearman"] for score in scores], 2),
        f"{np.mean([score['landmark_spearman'] for score in scores]):.2f}",
    ]


def estimates_table(results: dict[str, Result]) -> str:
    lines = []
    for name, result in results.items():
        if name in (*_draws("ere"), "suggested", "10a", "fetal-10a") and result.get("estimate"):
            estimate, true = result["estimate"], result["test"]["mre"]
            lines.append([name.removesuffix("-ere"), f"{estimate:.2f}", f"{100 * estimate / true - 100:+.0f}%"])
    return table(["Labels", "Estimate, mm", "Against the test MRE"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folders(parser)
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS), help="by default all")
    arguments = parser.parse_args()
    saved = {name: arguments.work / "rows" / f"{name}.json" for name in ROWS}
    for name in arguments.rows:
        if not saved[name].is_file():
            print(f"Training {name}", flush=True)
            script = Path(__file__).with_name("train_row.py")
            subprocess.run([sys.executable, script, name, arguments.data, arguments.work], check=True)

    results = {name: json.loads(path.read_bytes()) for name, path in saved.items() if path.is_file()}
    for name, groups in TABLES.items():
        write_section(name, accuracy_table(groups, results))
    write_section("gains", gains_table(results))
    write_section("estimates", estimates_table(results))
    if all(name in results for name in _draws("ere")):
        write_section("stages", stages_table([results[name] for name in _draws("ere")]))


if __name__ == "__main__":
    main()
