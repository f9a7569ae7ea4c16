"""`python -m quickset`."""

import sys

from quickset.cli import main

sys.exit(main())
