"""What the commands do, on top of `compare`."""
