"""Times tadwise beside other libraries, on the same buffers and in one run."""

import os

# LLVM's OpenMP threads spin for 200 ms by default, and would take a core from the next contender.
os.environ.setdefault("KMP_BLOCKTIME", "5")
