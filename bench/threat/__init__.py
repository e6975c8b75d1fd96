"""What an attack may do, what it must achieve, and who decides."""
