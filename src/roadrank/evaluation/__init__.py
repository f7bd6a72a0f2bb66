"""Metrics, the competition's procedure over gRPC, comparisons of tools, and reports."""
