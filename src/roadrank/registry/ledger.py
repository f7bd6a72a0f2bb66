"""The history of champions, and the protocol that changes the champion safely.

MLflow cannot compare and swap a tag or an alias, but it refuses a second experiment of one name.
So a change of champion takes three steps:

1. Propose: write the change, marked as unfinished, as a tag of the registered model.
2. Claim: create an empty experiment whose name follows from the previous change. Of several
   callers only one can, and that decides which proposal wins.
3. Finish: move the alias, mark the change as finished, and delete the tags that it replaces.
   If the caller dies before this, the next reader with the permission does it.

Because the history is a tag of the registered model, only those who may edit the model can write
it. It is also deleted with the model, after which MLflow gives out the same version numbers again.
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
from roadrank.registry.location import CHAMPION, name_flag
from roadrank.registry.versions import Registry

_TAG_PREFIX = "ledger."

# MLflow promises 5,000 characters for a tag, and a version below 10,000 takes at most five.
_MAX_EARLIER_CHAMPIONS = 900

# Set by judgement. The claim that counts is the latest, unless later ones never took effect.
_LAYOUT_1_CLAIMS_READ = 50


class ChampionChanged(UserError):
    """Someone else changed the champion after it was read."""


@dataclass(frozen=True)
class Change:
    """One change of champion. A champion is a version number, or None for the shipped model."""

    number: int = 0  # counts the changes
    before: int | None = None
    after: int | None = None
    earlier: tuple[int | None, ...] = ()  # the champions that rollbacks return to, oldest first
    status: str = "judged"  # "judged" if `after` passed the gate, else "forced" or "restored"
    id: str = ""  # tells apart rival proposals of one number
    finished: bool = True

    @classmethod
    def from_tag(cls, text: str) -> "Change":
        stored = json.loads(text)
        stored["earlier"] = tuple(stored["earlier"])
        stored["status"] = stored.pop("standing")
        return cls(**stored)

    def to_tag(self) -> str:
        stored = asdict(self)
        stored["standing"] = stored.pop("status")
        return json.dumps(stored, separators=(",", ":"))

    @property
    def tag_key(self) -> str:
        return f"{_TAG_PREFIX}{self.number}.{self.id}"


@dataclass(frozen=True)
class LedgerState:
    """The champion and the ledger, as they were read at one moment."""

    champion: int | None
    last_change: Change  # the latest that was finished
    proposals: tuple[Change, ...] = ()  # for the change after that

    @property
    def set_by_hand(self) -> bool:
        """Whether the alias was moved without roadrank, as in MLflow's UI."""
        return self.champion != self.last_change.after

    @property
    def status(self) -> str:
        """How the champion became the champion."""
        return "unjudged" if self.set_by_hand else self.last_change.status

    @property
    def earlier_champions(self) -> tuple[int | None, ...]:
        """Oldest first."""
        if self.set_by_hand:
            return (*self.last_change.earlier, self.last_change.after)
        return self.last_change.earlier

    def change_to(self, version: int | None, earlier: list[int | None], status: str) -> Change:
        """A proposal for the next change."""
        return Change(
            number=self.last_change.number + 1,
            before=self.champion,
            after=version,
            earlier=tuple(earlier[-_MAX_EARLIER_CHAMPIONS:]),
            status=status,
            id=secrets.token_hex(6),
            finished=False,
        )


@registry_errors()
def current(registry: Registry) -> LedgerState:
    """Reads the ledger, and first finishes a change that was claimed but left unfinished."""
    state = _read(registry)
    unfinished = _claimed_proposal(registry, state)
    if unfinished is not None:
        with ignoring(DENIED):  # a user who may only read sees the state before the change
            _finish(registry, state, unfinished)
            return current(registry)
    return state


def set_champion(registry: Registry, state: LedgerState, version: int, status: str) -> None:
    """Makes `version` the champion, or raises ChampionChanged if `state` is out of date."""
    earlier = [*state.earlier_champions, state.champion]
    _apply(registry, state, state.change_to(version, earlier, status))


def roll_back(registry: Registry, reason: str | None = None) -> Change:
    """Restores the latest earlier champion that still exists, and at last the shipped model."""
    state = current(registry)
    earlier = list(state.earlier_champions)
    while earlier:
        version = earlier.pop()
        if version == state.champion or not _exists(registry, version):
            continue
        change = state.change_to(version, earlier, "restored")
        _apply(registry, state, change)
        if change.before is not None:
            registry.record(change.before, {"outcome": "rolled back", "reason": reason})
        if change.after is not None:
            registry.record(change.after, {"outcome": "restored", "reason": reason})
        return change
    raise UserError(
        f"the model {registry.name!r} has no earlier champion to return to; "
        f"see `roadrank models list{name_flag(registry.name)}`"
    )


@registry_errors()
def _apply(registry: Registry, state: LedgerState, change: Change) -> None:
    """Proposes, claims and finishes the change."""
    conflict = ChampionChanged(
        f"the champion of {registry.name} was changed by someone else meanwhile; try again"
    )
    if registry.aliases().get(CHAMPION) != state.champion:
        raise conflict

    _write_tag(registry, change)
    claim_id = _claim(registry, state, change)
    if claim_id is None:
        _delete_tag(registry, change)
        raise conflict

    try:
        _finish(registry, state, change)
    except MlflowException as error:
        if error.error_code == DENIED:
            # Removing an alias needs a higher permission than proposing. The claim cannot be
            # withdrawn, so the proposal becomes a change that leaves everything as it was.
            _write_tag(registry, replace(state.last_change, number=change.number, id=change.id))
        raise
    registry.client.delete_experiment(claim_id)  # hides it in the UI, and its name stays taken


def _claim(registry: Registry, state: LedgerState, change: Change) -> str | None:
    """The id of the new experiment, or None if another caller has claimed this change number."""
    with ignoring(ALREADY_EXISTS):
        name = _claim_name(registry, state)
        return registry.client.create_experiment(name, tags={"change": change.id})
    return None


def _claimed_proposal(registry: Registry, state: LedgerState) -> Change | None:
    if not state.proposals:
        return None
    claim = registry.client.get_experiment_by_name(_claim_name(registry, state))
    if claim is None:
        return None
    proposals_by_id = {proposal.id: proposal for proposal in state.proposals}
    return proposals_by_id.get(claim.tags.get("change", ""))


def _claim_name(registry: Registry, state: LedgerState) -> str:
    last = state.last_change
    return f"roadrank-ledger/{registry.name}/{last.number + 1:06}-{last.id}"


def _finish(registry: Registry, state: LedgerState, change: Change) -> None:
    """It is safe for several callers to finish the same change."""
    if state.champion == change.before and _exists(registry, change.after):
        _move_alias(registry, change)
    _write_tag(registry, replace(change, finished=True))
    for replaced in (state.last_change, *state.proposals):
        if replaced.id != change.id:
            _delete_tag(registry, replaced)


def _move_alias(registry: Registry, change: Change) -> None:
    """A slow caller may overwrite the alias of a later change, so it checks, and puts that back."""
    while True:
        registry.set_alias(CHAMPION, change.after)
        latest = _read(registry).last_change
        if latest.number <= change.number:
            return
        change = latest


def _exists(registry: Registry, version: int | None) -> bool:
    """The shipped model always exists, but a version can be deleted."""
    return version is None or registry.find(version) is not None


def _write_tag(registry: Registry, change: Change) -> None:
    registry.client.set_registered_model_tag(registry.name, change.tag_key, change.to_tag())


def _delete_tag(registry: Registry, change: Change) -> None:
    with ignoring(DOES_NOT_EXIST):
        registry.client.delete_registered_model_tag(registry.name, change.tag_key)


def _read(registry: Registry) -> LedgerState:
    model = registry.registered_model()
    if model is None:
        return LedgerState(champion=None, last_change=Change())

    champion = int(model.aliases[CHAMPION]) if CHAMPION in model.aliases else None
    changes = [
        Change.from_tag(value) for key, value in model.tags.items() if key.startswith(_TAG_PREFIX)
    ]
    finished = [change for change in changes if change.finished]
    if finished:
        last_change = max(finished, key=lambda change: change.number)
    else:
        # The creation time as the id keeps claims apart from those of a deleted model of this name.
        created_ms = model.creation_timestamp
        last_change = _last_change_in_layout_1(registry, created_ms, champion)
        last_change = replace(last_change, id=str(created_ms))
    proposals = tuple(change for change in changes if change.number == last_change.number + 1)
    return LedgerState(champion, last_change, proposals)


def _last_change_in_layout_1(registry: Registry, created_ms: int, champion: int | None) -> Change:
    """Registry layout 1 kept each change as a tag of its claim. Gives an empty change if none."""
    claims = registry.client.search_experiments(
        view_type=ViewType.ALL,
        max_results=_LAYOUT_1_CLAIMS_READ,
        filter_string=f"tags.`roadrank.ledger` = '{registry.name}'",
        order_by=["name DESC"],
    )
    for claim in claims:
        change = Change.from_tag(claim.tags["change"])
        of_deleted_model = (claim.creation_time or 0) < created_ms
        took_effect = "finished" in claim.tags or change.after == champion
        if took_effect and not of_deleted_model:
            return change
    return Change()
