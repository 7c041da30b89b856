"""Time what importing ``monai_pacer.transforms`` adds to importing ``monai``, in fresh processes, and print JSON.

Usage: python benchmarks/import_time.py [--repeats N]
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys

# One process times both, one after the other, so that both meet the same load on the machine.
PROGRAM = """
import json, sys, time
steps = {}
for name in ("monai", "monai_pacer.transforms"):
    modules, wall, cpu = len(sys.modules), time.perf_counter(), time.process_time()
    __import__(name)
    steps[name] = {
        "wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu, "modules": len(sys.modules) - modules
    }
print(json.dumps(steps))
"""


def measure() -> dict[str, dict[str, float]]:
    return json.loads(subprocess.run([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    measure()  # Compiles bytecode and warms the disk cache.
    rounds = [measure() for _ in range(repeats)]
    monai, added = (
        {key: round(statistics.median(steps[name][key] for steps in rounds), 3) for key in rounds[0][name]}
        for name in rounds[0]
    )
    ratio = round(1 + added["wall_s"] / monai["wall_s"], 3)
    print(json.dumps({"repeats": repeats, "monai": monai, "added_by_transforms": added, "ratio": ratio}, indent=2))


if __name__ == "__main__":
    main()
