"""Making the next model.

`builder` decides when, at the root. A small drift gets a `nudge`, from what the root already knows. Anything else gets
the waves of `recipe`, which each peer answers through `questions`.
"""
