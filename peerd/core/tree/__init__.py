"""The tree that forms by itself.

A parent always outranks its child, so no cycle can form. `links` greets neighbours and watches them, at the times that
`heartbeats` sets. `position` is where this peer stands. `targets` says which addresses to try, `search` looks for a
parent there, and `admission` answers other peers' searches. `attendance` says whether peers are missing. `tree` routes
messages to these parts.
"""
