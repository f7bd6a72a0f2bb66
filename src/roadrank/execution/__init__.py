"""Running a suite through the user's simulator, recording what happens, and noticing drift."""
