"""Local thresholding. A `zones` object says which sums fit, and a rule decides when a link needs a report."""
