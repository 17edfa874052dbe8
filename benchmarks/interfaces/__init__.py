"""Times every way into VIGIL that `benchmarks.pages` leaves out."""
