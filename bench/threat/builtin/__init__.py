"""The built-in threat models."""
