"""Reading and checking a grid file."""
