"""Work on a finished run: loading its models, replaying its records, and the spectral analysis."""
