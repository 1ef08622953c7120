"""What a peer keeps in its state directory."""
