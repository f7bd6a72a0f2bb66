"""The error that stands for a mistake the user can put right."""


class UserError(Exception):
    """Bad input or set-up. The command line prints the message as one line and exits 2."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UserError(message)
