"""Road generators and a fast stand-in driver. What they give is marked as simulated."""
