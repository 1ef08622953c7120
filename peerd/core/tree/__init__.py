"""The tree that forms by itself.

A parent always outranks its child, so no cycle can form. `links` greets and watches connections, `position` is where
this peer stands, `probes` says which addresses to try, `search` looks for a parent there, `admission` answers those who
do, and `tree` joins them.
"""
