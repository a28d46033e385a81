"""Times tadwise beside other libraries, on the same buffers and in one run."""
