"""Telling a connection from a later one with the same address.

gRPC names a peer by address and port only, and says nothing when it leaves. The system hands a closed connection's port
to another client, who must not inherit a history. gRPC's channelz numbers every connection once, which settles it.
"""

import json
from dataclasses import dataclass
from typing import Any

# The calls behind grpcio-channelz, whose own parsing takes several times as long.
from grpc._cython import cygrpc  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Connection:
    server: int
    socket: int

    def is_open(self) -> bool:
        sockets = _sockets(self.server, self.socket, 1).get("socketRef", [])
        return bool(sockets) and int(sockets[0]["socketId"]) == self.socket


def connection_of(peer: str) -> Connection | None:
    """The open connection from this peer, if it has not closed already."""
    for server in json.loads(cygrpc.channelz_get_servers(0)).get("server", []):
        server_id, start = int(server["ref"]["serverId"]), 0
        while sockets := _sockets(server_id, start, 100).get("socketRef"):
            for socket in sockets:
                if socket["name"].endswith(f" {peer}"):
                    return Connection(server_id, int(socket["socketId"]))
            start = int(sockets[-1]["socketId"]) + 1
    return None


def _sockets(server: int, start: int, count: int) -> Any:
    try:
        return json.loads(cygrpc.channelz_get_server_sockets(server, start, count))
    except ValueError:  # that server has stopped
        return {}
