"""kpm's benchmarks: one harness, and a file of problems and methods for each family of suites."""
