"""`serve --shadow`: another model is given a copy of each call, and compared with the champion.

The server only copies each call into a `backlog`. A `supervisor` passes the copies to a `worker`
in another process, so that no shadow can hold up or crash the server, and keeps the `metrics`.
"""
