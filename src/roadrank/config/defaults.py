"""How a model's settings differ from the default ones."""

from roadrank.config.composing import Values, compose_config, leaves

# Not settings of the config: where the weights came from, and each member's whole config.
_NOT_COMPARED = ("init", "members")


def changed_settings(settings: Values) -> Values:
    """Of the settings that a model file stores, those that this release's defaults lack.

    Each is under its dotted key. A callback that was removed has the value None.
    """
    compared = {key: value for key, value in settings.items() if key not in _NOT_COMPARED}
    defaults = compose_config([])
    default_leaves = leaves(defaults)
    changed = {
        key: value for key, value in leaves(compared).items() if default_leaves.get(key) != value
    }
    for name in defaults["callbacks"]:
        if name not in (settings.get("callbacks", defaults["callbacks"]) or {}):
            changed[f"callbacks.{name}"] = None
    return changed
