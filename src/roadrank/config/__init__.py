"""Hydra: overrides, composition and the structured config. Nothing here imports torch."""
