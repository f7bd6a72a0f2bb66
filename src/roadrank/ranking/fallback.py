"""Which model answers for a set-up.

Training on a user's results makes a network forget every other set-up. So where a set-up is stated
that the user's model did not learn, the shipped model answers.
"""

from functools import cache

from roadrank.ranking.model import Model
from roadrank.results.conditions import SetUp
from roadrank.system.places import SHIPPED_MODEL


def answering_model(model: Model, set_up: SetUp) -> Model:
    """This model if it `answers_itself` the set-up, and else the shipped one, set to the set-up."""
    answering = model if answers_itself(model, set_up) else _shipped_model()
    return answering.for_set_up(set_up.completed())


def answers_itself(model: Model, set_up: SetUp) -> bool:
    """Whether the model answers for this set-up itself.

    Results that state no set-up are taken to be of the one that is asked for, so a model that
    learned only from such results answers for all.
    """
    if not set_up.stated or not _stated_set_ups(model):
        return True
    return _has_head_for(model, set_up.completed()) or model.blends_heads


def forgotten_set_ups(challenger: Model, champion: Model) -> list[SetUp]:
    """The stated set-ups that a user's champion learned, and the challenger did not."""
    if _is_shipped(champion):
        return []
    learned = [set_up.completed() for set_up in _stated_set_ups(champion)]
    return [set_up for set_up in learned if not _has_head_for(challenger, set_up)]


def untested_set_ups(champion: Model, tested: list[SetUp]) -> list[SetUp]:
    """The stated set-ups of a user's champion whose heads answer for none of the tested ones."""
    if _is_shipped(champion):
        return []
    tested_heads = {
        champion.for_set_up(set_up).head_number
        for set_up in tested
        if answers_itself(champion, set_up)
    }
    return [
        head.set_up
        for number, head in enumerate(champion.card.heads)
        if head.set_up.stated and number not in tested_heads
    ]


def set_up_notice(model: Model, set_up: SetUp) -> str:
    """What to tell a user who states a set-up that the model did not learn. Empty for any other."""
    if set_up.stated and not _stated_set_ups(model):
        return (
            f"{model.label} ignores the set-up, because its training results stated none. "
            "If they were of another set-up, use --model shipped"
        )
    if answers_itself(model, set_up):
        return ""
    learned = "; ".join(map(str, _stated_set_ups(model)))
    return (
        f"The shipped model answers, because {model.label} did not learn {set_up.completed()}. "
        f"It learned {learned}"
    )


def _stated_set_ups(model: Model) -> list[SetUp]:
    return [head.set_up for head in model.card.heads if head.set_up.stated]


def _has_head_for(model: Model, set_up: SetUp) -> bool:
    """A head of model format 3 can leave a number unstated, and then fits any value of it."""
    return any(
        learned.params == set_up.params and learned.numbers.items() <= set_up.numbers.items()
        for learned in _stated_set_ups(model)
    )


def _is_shipped(model: Model) -> bool:
    return model.onnx_bytes == _shipped_bytes()


@cache
def _shipped_bytes() -> bytes:
    return SHIPPED_MODEL.read_bytes()


@cache
def _shipped_model() -> Model:
    return Model(_shipped_bytes(), "shipped")
