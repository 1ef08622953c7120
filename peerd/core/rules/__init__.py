"""Rules decide when a link needs a report, what it carries, and whether there is an alert."""
