"""A report from start to end: read, merge, measure, lay out and write."""
