"""Records and files into arrays of points. Nothing is filled in: a record is a whole point, or it is rejected."""
