"""Word-level resources that attacks share."""
