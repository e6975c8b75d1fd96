"""The built-in defenses, one to a file. Files that start with an underscore hold shared parts."""
