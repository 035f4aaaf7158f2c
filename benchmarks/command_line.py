"""Times `unbraid explain` from start to exit, with and without its report: `python benchmarks/command_line.py`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from common import best_time, print_header, print_row
from unbraid.datasets import paper_design


def seconds(*arguments):
    command = [sys.executable, "-m", "unbraid", *map(str, arguments)]
    return f"{best_time(lambda: subprocess.run(command, check=True, capture_output=True), 1)[0]:.2f} s"


if __name__ == "__main__":
    print(f"--help: {seconds('--help')}")
    print_header("Rows, by 50 columns", "With the report", "Without")
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "table.csv"
        for rows in (50, 5000, 100_000):
            study = paper_design(rows, random_state=0)
            pd.DataFrame(study.X).add_prefix("x").assign(y=study.y).to_csv(table, index=False)
            options = "explain", table, "--target", "y", "--out", Path(folder) / "out", "--learner", "linear"
            print_row(f"{rows:,}", seconds(*options), seconds(*options, "--no-report"))
