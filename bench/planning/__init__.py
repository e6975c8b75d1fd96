"""A checked grid in, a graph of jobs out."""
