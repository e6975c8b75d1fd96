"""The batched search."""
