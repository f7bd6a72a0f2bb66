"""Road geometry to model input, in batched NumPy. Training and serving both call this code."""
