"""The built-in resources, each in a file of its name."""
