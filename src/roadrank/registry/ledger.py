"""The record of who has been champion, which also makes changing the champion safe.

MLflow cannot compare and swap an alias, but it refuses a second experiment of one name. So change number N is claimed
by creating an empty experiment named after N. The claim is the moment of decision: if its maker dies before moving the
alias, the next reader moves it.
"""

import json
from dataclasses import asdict, dataclass

from mlflow.entities import ViewType

from roadrank.errors import UserError
from roadrank.registry.connection import ALREADY_EXISTS, reaching, unless
from roadrank.registry.location import CHAMPION
from roadrank.registry.versions import Registry

_REMEMBERED = 1000  # earlier champions; an experiment's tag holds 5,000 characters or more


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


@dataclass(frozen=True)
class Reign:
    """The champion at one moment, and the last change on record."""

    champion: int | None
    last: Change

    @property
    def standing(self) -> str:
        return self.last.standing if self.champion == self.last.after else "unjudged"

    @property
    def earlier(self) -> tuple[int | None, ...]:
        return self.last.earlier if self.champion == self.last.after else (*self.last.earlier, self.last.after)


@reaching()
def current(registry: Registry) -> Reign:
    while True:
        last, unfinished = _last(registry)
        champion = registry.aliases().get(CHAMPION)
        if unfinished:
            if champion == last.before and (last.after is None or registry.find(last.after)):
                _move_alias(registry, last)
            _mark_finished(registry, unfinished)
        elif _last(registry)[0] == last:
            return Reign(champion, last)


def crown(registry: Registry, reign: Reign, version: int, standing: str) -> None:
    """Makes `version` the champion, provided that `reign` still holds."""
    earlier = (*reign.earlier, reign.champion)[-_REMEMBERED:]
    _apply(registry, reign, Change(reign.last.number + 1, reign.champion, version, earlier, standing))


def roll_back(registry: Registry) -> Change:
    """Returns to the latest earlier champion that still exists, and at last to the shipped model."""
    reign = current(registry)
    earlier = list(reign.earlier)
    while earlier:
        version = earlier.pop()
        if version != reign.champion and (version is None or registry.find(version)):
            change = Change(reign.last.number + 1, reign.champion, version, tuple(earlier), "restored")
            _apply(registry, reign, change)
            for number in {reign.champion, version} - {None}:
                registry.record(number or 0, {"outcome": "restored" if number == version else "rolled back"})
            return change
    raise UserError(f"{registry.name} has no earlier champion to return to")


@reaching()
def _apply(registry: Registry, reign: Reign, change: Change) -> None:
    if registry.aliases().get(CHAMPION) == reign.champion:
        with unless(ALREADY_EXISTS):
            tags = {"roadrank.ledger": registry.name, "change": json.dumps(asdict(change), separators=(",", ":"))}
            claim = registry.client.create_experiment(f"{_prefix(registry)}{change.number:06}", tags=tags)
            _move_alias(registry, change)
            _mark_finished(registry, claim)
            return
    raise ChampionChanged(f"the champion of {registry.name} was changed by someone else meanwhile; try again")


def _move_alias(registry: Registry, change: Change) -> None:
    """A slow writer may land after a later change, so it checks, and puts the later one back."""
    while True:
        registry.set_alias(CHAMPION, change.after)
        if (latest := _last(registry)[0]).number == change.number:
            return
        change = latest


def _mark_finished(registry: Registry, claim: str) -> None:
    registry.client.set_experiment_tag(claim, "finished", "true")


def _last(registry: Registry) -> tuple[Change, str | None]:
    """The last change, and its experiment's id if the alias may not have moved yet."""
    found = registry.client.search_experiments(
        ViewType.ALL, 1, f"tags.`roadrank.ledger` = '{registry.name}'", order_by=["name DESC"]
    )
    if not found:
        return Change(), None
    stored = json.loads(found[0].tags["change"])
    finished = "finished" in found[0].tags or found[0].lifecycle_stage != "active"
    return Change(**stored | {"earlier": tuple(stored["earlier"])}), None if finished else found[0].experiment_id


def _prefix(registry: Registry) -> str:
    return f"roadrank-ledger/{registry.name}/"
