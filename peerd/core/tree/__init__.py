"""The tree that forms by itself.

A parent always outranks its child, so no cycle can form. `links` greets and watches connections, `position` is where
this peer stands, `search` looks for a parent, `admission` answers those who do, and `tree` joins the four.
"""
