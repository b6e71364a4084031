"""Archives: ended plans that have been moved out of Redis, into files.

Start with `archives.py`. `parts.py` is the format of a file.
"""
