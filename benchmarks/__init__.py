"""Speed and parity measurements. Run `python -m benchmarks --help` in the project's folder."""
