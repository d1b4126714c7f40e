"""All that a caller can ask for, whichever protocol brings it. It authorizes, locks and calls down.

Nothing here knows of HTTP. `facade.Service` gathers the parts.
"""
