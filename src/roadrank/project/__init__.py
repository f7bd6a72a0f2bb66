"""A DVC project of the user's own: making one, and reading its params.yaml."""
