"""The base classes of defenses and attacks."""
