"""Looking up the roads that a model was trained on."""

from functools import cached_property

from roadrank.arrays import Bools, Floats
from roadrank.ranking.card import Card
from roadrank.roads.identity import RoadIndex


class SeenRoads:
    """Indexes of a card's training roads. Each is built once, when it is first needed."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._index_of_head: dict[int, RoadIndex] = {}

    @cached_property
    def index(self) -> RoadIndex:
        """The training roads of all heads."""
        return RoadIndex(self._card.seen_signatures)

    def means(self, head_number: int, signatures: Floats, values: Floats | Bools) -> Floats:
        """For each road, the mean of `values` over one head's training results on it, or NaN.

        `values` has one value for each of the card's training results.
        """
        of_head = self._card.seen_head == head_number
        if head_number not in self._index_of_head:
            self._index_of_head[head_number] = RoadIndex(self._card.seen_signatures[of_head])
        return self._index_of_head[head_number].means(signatures, values[of_head].astype(float))
