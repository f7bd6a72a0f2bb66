"""What the server refuses. Each limit is far above real use: all of SensoDat is 36,000 tests and 110 MB."""

from dataclasses import dataclass

import grpc


@dataclass(frozen=True)
class Limits:
    tests_per_stream: int = 500_000
    id_bytes: int = 1024
    message_bytes: int = 16 * 2**20
    stream_bytes: int = 2 * 2**30
    open_streams: int = 1024
    open_streams_per_connection: int = 128
    idle_s: float = 120.0
    history_bytes: int = 2**30  # kept for all clients together, and as much again while they send
    clients_with_history: int = 4096


class Refusal(Exception):
    """Ends a call with a status."""

    def __init__(
        self, message: str, code: grpc.StatusCode = grpc.StatusCode.RESOURCE_EXHAUSTED
    ) -> None:
        super().__init__(message)
        self.code = code
