"""The batched attack engine and its referee."""
