"""The competition's messages, which the server and the client share."""
