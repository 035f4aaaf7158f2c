"""`python -m unbraid`, which is the `unbraid` command."""

import sys

from unbraid.cli import run

if __name__ == "__main__":
    sys.exit(run())
