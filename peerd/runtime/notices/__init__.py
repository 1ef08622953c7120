"""Notices: telling people, at the addresses in `notify`, of drift, of a threshold and of sites in trouble."""
