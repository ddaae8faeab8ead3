"""`python -m onnxbench`."""

import sys

from onnxbench.cli import main

sys.exit(main())
