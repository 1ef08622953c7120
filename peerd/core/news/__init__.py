"""News that every peer shares: who has left, which sites are in trouble, and what people have been told of it.

Only changes travel, so a tree in which nothing happens sends none of it.
"""
