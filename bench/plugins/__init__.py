"""The plugin interfaces and their registries."""
