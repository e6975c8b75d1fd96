"""Grid files, and the plan of jobs that they stand for."""
