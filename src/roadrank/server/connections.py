from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from grpc_channelz.v1.channelz import ChannelzServicer
from grpc_channelz.v1.channelz_pb2 import GetServerSocketsRequest, GetServersRequest


@dataclass(frozen=True)
class Connection:
    server: int
    socket: int

    def is_open(self) -> bool:
        return any(
            socket.socket_id == self.socket for socket in _sockets(self.server, self.socket, 1)
        )


class _Call:
    """Stands for the call of a client of channelz, which is asked here directly and never served."""

    def set_code(self, code: object) -> None:
        raise LookupError(code)


def connection_of(peer: str) -> Connection | None:
    """The open connection from this peer, if it has not closed already."""
    for server in ChannelzServicer.GetServers(GetServersRequest(), _Call()).server:
        server_id, start = server.ref.server_id, 0
        while sockets := _sockets(server_id, start, 100):
            for socket in sockets:
                if socket.name.endswith(f" {peer}"):
                    return Connection(server_id, socket.socket_id)
            start = sockets[-1].socket_id + 1
    return None


def _sockets(server: int, start: int, count: int) -> Sequence[Any]:
    with suppress(LookupError):  # that server has stopped
        request = GetServerSocketsRequest(
            server_id=server, start_socket_id=start, max_results=count
        )
        return ChannelzServicer.GetServerSockets(request, _Call()).socket_ref
    return []
