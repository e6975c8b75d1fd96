"""Units of work. Each is a plain function of its settings and runs with or without Ray."""
