"""The built-in attacks, one to a file. Files that start with an underscore hold shared parts."""
