"""The record of who has been champion, which also makes changing the champion safe.

The record is a tag of the registered model. So it takes the right to edit that model to write one, and it ends with the
model, whose version numbers MLflow gives out again.

MLflow cannot compare and swap a tag or an alias, but it refuses a second experiment of one name. So a change is
proposed as a tag, and claimed by creating an empty experiment that is named after the change before it. The claim is
the moment of decision: if its maker dies before moving the alias, the next reader who may move it does.
"""

import json
import secrets
from dataclasses import asdict, dataclass, replace

from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException

from roadrank.errors import UserError
from roadrank.registry.connection import (
    ALREADY_EXISTS,
    DENIED,
    DOES_NOT_EXIST,
    ignoring,
    registry_errors,
)
from roadrank.registry.location import CHAMPION
from roadrank.registry.versions import Registry

_TAG = "ledger."
_REMEMBERED = 900  # earlier champions; a tag holds 5,000 characters or more


class ChampionChanged(UserError):
    """Someone else changed the champion after it was read."""


@dataclass(frozen=True)
class Change:
    """Versions are numbers, and None is the shipped model."""

    number: int = 0
    before: int | None = None
    after: int | None = None
    earlier: tuple[int | None, ...] = ()  # what rollbacks from `after` step through, last first
    standing: str = "judged"  # of `after`: judged, forced or restored
    id: str = ""
    finished: bool = True

    @classmethod
    def parse(cls, text: str) -> "Change":
        stored = json.loads(text)
        return cls(**stored | {"earlier": tuple(stored["earlier"])})


@dataclass(frozen=True)
class State:
    """The champion at one moment, and the last change on record."""

    champion: int | None
    last: Change
    proposed: tuple[Change, ...] = ()  # to follow `last`

    @property
    def standing(self) -> str:
        return self.last.standing if self.champion == self.last.after else "unjudged"

    @property
    def earlier(self) -> tuple[int | None, ...]:
        return (
            self.last.earlier
            if self.champion == self.last.after
            else (*self.last.earlier, self.last.after)
        )


@registry_errors()
def current(registry: Registry) -> State:
    state = _read(registry)
    claim = (
        registry.client.get_experiment_by_name(_claim_name(registry, state.last))
        if state.proposed
        else None
    )
    for change in state.proposed:
        if claim and claim.tags.get("change") == change.id:
            with ignoring(DENIED):
                _finish(registry, state, change)
                return current(registry)
    return state


def set_champion(registry: Registry, state: State, version: int, standing: str) -> None:
    """Makes `version` the champion, provided that `state` still holds."""
    earlier = (*state.earlier, state.champion)[-_REMEMBERED:]
    _apply(
        registry, state, Change(state.last.number + 1, state.champion, version, earlier, standing)
    )


def roll_back(registry: Registry) -> Change:
    """Returns to the latest earlier champion that still exists, and at last to the shipped model."""
    state = current(registry)
    earlier = list(state.earlier)
    while earlier:
        version = earlier.pop()
        if version != state.champion and (version is None or registry.find(version)):
            change = Change(
                state.last.number + 1, state.champion, version, tuple(earlier), "restored"
            )
            _apply(registry, state, change)
            for number in {state.champion, version} - {None}:
                registry.record(
                    number or 0, {"outcome": "restored" if number == version else "rolled back"}
                )
            return change
    raise UserError(f"{registry.name} has no earlier champion to return to")


@registry_errors()
def _apply(registry: Registry, state: State, change: Change) -> None:
    change, client = replace(change, id=secrets.token_hex(6), finished=False), registry.client
    if registry.aliases().get(CHAMPION) == state.champion:
        _write(registry, change)
        with ignoring(ALREADY_EXISTS):
            claim = client.create_experiment(
                _claim_name(registry, state.last), tags={"change": change.id}
            )
            try:
                _finish(registry, state, change)
            except MlflowException as error:
                if (
                    error.error_code == DENIED
                ):  # removing an alias takes more rights than setting one
                    _write(registry, replace(state.last, number=change.number, id=change.id))
                raise
            return client.delete_experiment(claim)  # hides it in the UI, and its name stays taken
        with ignoring(DOES_NOT_EXIST):
            client.delete_registered_model_tag(registry.name, _key(change))
    raise ChampionChanged(
        f"the champion of {registry.name} was changed by someone else meanwhile; try again"
    )


def _finish(registry: Registry, state: State, change: Change) -> None:
    if state.champion == change.before and (change.after is None or registry.find(change.after)):
        target = change
        # A slow writer may land after a later change, so it checks, and puts the later one back.
        while True:
            registry.set_alias(CHAMPION, target.after)
            if (latest := _read(registry).last).number <= target.number:
                break
            target = latest
    _write(registry, replace(change, finished=True))
    for old in (state.last, *state.proposed):
        if old.id != change.id:
            with ignoring(DOES_NOT_EXIST):
                registry.client.delete_registered_model_tag(registry.name, _key(old))


def _write(registry: Registry, change: Change) -> None:
    value = json.dumps(asdict(change), separators=(",", ":"))
    registry.client.set_registered_model_tag(registry.name, _key(change), value)


def _read(registry: Registry) -> State:
    if (model := registry.registered_model()) is None:
        return State(None, Change())
    changes = [Change.parse(value) for key, value in model.tags.items() if key.startswith(_TAG)]
    champion = int(model.aliases[CHAMPION]) if CHAMPION in model.aliases else None
    last = max(
        (change for change in changes if change.finished),
        key=lambda change: change.number,
        default=None,
    )
    last = last or _last_in_layout_1(registry, model.creation_timestamp, champion)
    return State(
        champion, last, tuple(change for change in changes if change.number == last.number + 1)
    )


def _last_in_layout_1(registry: Registry, created_ms: int, champion: int | None) -> Change:
    """There, each change was a tag of its claim. One counts if it took effect, and is not of a deleted model."""
    claims = registry.client.search_experiments(
        ViewType.ALL, 50, f"tags.`roadrank.ledger` = '{registry.name}'", order_by=["name DESC"]
    )
    for claim in claims:
        change = Change.parse(claim.tags["change"])
        if (claim.creation_time or 0) >= created_ms and (
            "finished" in claim.tags or change.after == champion
        ):
            return replace(change, id=str(created_ms))
    return Change(id=str(created_ms))


def _key(change: Change) -> str:
    return f"{_TAG}{change.number}.{change.id}"


def _claim_name(registry: Registry, last: Change) -> str:
    return f"roadrank-ledger/{registry.name}/{last.number + 1:06}-{last.id}"
