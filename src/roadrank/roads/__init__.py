"""Geometry alone: roads as arrays, their splines, their identity, families and splits."""
