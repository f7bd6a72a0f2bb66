"""The competition's gRPC service."""
