"""Every stored format, as a typed model, with its migrations."""
