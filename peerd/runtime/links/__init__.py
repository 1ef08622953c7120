"""Connections between peers: TCP, the preamble, TLS and frames."""
