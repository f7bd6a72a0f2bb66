"""Optuna studies and their workers."""
