"""Model file -> risk and cost -> adaptation to history -> order. Nothing here imports torch."""
