"""Many nodes on a virtual clock, with the daemon's own core and codec."""
