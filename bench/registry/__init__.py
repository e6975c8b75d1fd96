"""How plugins of any kind are named, loaded, checked and fingerprinted."""
