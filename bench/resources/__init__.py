"""What attacks need beside their victim."""
