"""Tables, statistics and figures, built from the records alone."""
