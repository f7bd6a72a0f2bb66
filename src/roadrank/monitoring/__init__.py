"""Whether the champion still predicts what happens."""
