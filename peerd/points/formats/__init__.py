"""One reader for each format. Each makes batches that are still to be checked, and none does any I/O."""
