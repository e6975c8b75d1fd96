"""Laying out finished numbers."""
