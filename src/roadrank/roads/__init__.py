"""Geometry alone: roads as arrays, their splines, their identity and their splits."""
