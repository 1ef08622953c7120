"""Records into points. Every door shares one reader for each format, and one meaning for each value.

bytes or objects → `formats` → `records`, `values` → a `batch` → `checks`, `hold`, `late` in the `intake` → `receipts`

`stream` drives the readers for a sender, and `files` for a file, whose layout it first has to guess.
"""
