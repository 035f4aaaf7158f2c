"""`python -m unbraid`, which is the `unbraid` command."""

import sys

from unbraid.cli import main

if __name__ == "__main__":
    sys.exit(main())
