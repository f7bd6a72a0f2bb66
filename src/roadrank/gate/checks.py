"""Step 3: hold the evidence against the thresholds."""

from dataclasses import replace

from roadrank.arrays import Bools
from roadrank.evaluation.significance import (
    Gain,
    clusters_of_each_outcome,
    gain,
    significance_of_either,
)
from roadrank.gate.evidence import Rankings, Serving
from roadrank.gate.roads import JudgingRoads
from roadrank.gate.thresholds import Thresholds
from roadrank.gate.verdict import Check

_FEWEST_CLUSTERS = 3
_CAMPAIGN_ROADS = 5


def check_roads(failed: Bools, roads: JudgingRoads, thresholds: Thresholds) -> Check:
    failing, passing = clusters_of_each_outcome(failed[roads.rows], roads.road[roads.rows])
    needed = thresholds.min_roads_of_each_outcome
    detail = (
        f"{failing} failing and {passing} passing roads can be used; {needed} of each are needed"
    )
    lacking = [
        f"{needed - n} more {kind}"
        for n, kind in ((failing, "failing"), (passing, "passing"))
        if n < needed
    ]
    if lacking:
        return Check("roads", False, f"{detail}: {' and '.join(lacking)}")
    if roads.split_by != "geometry":
        count = min(clusters_of_each_outcome(failed[roads.rows], roads.cluster[roads.rows]))
        detail += f". They have {count} values of {roads.split_by}, of {_FEWEST_CLUSTERS} needed"
        return Check("roads", count >= _FEWEST_CLUSTERS, detail)
    return Check("roads", True, detail)


def check_serving(serving: Serving, thresholds: Thresholds) -> list[Check]:
    if serving.fault:
        return [Check("valid", False, serving.fault)]
    took_s, budget_s = serving.seconds_per_100_tests, thresholds.max_seconds_per_100_tests
    return [
        Check("valid", True, "every answer held each id once, odd roads included"),
        Check(
            "latency",
            took_s <= budget_s,
            f"{took_s:.3f} s for 100 tests; the budget is {budget_s:g} s",
        ),
    ]


def check_ranking(rankings: Rankings, thresholds: Thresholds) -> list[Check]:
    """Users serve a model both with and without history, so it must be better in one way and worse in neither."""
    ways = {
        "without history": gain(rankings.without_history),
        "with history": gain(rankings.with_history),
    }
    gains = {way: found for way, found in ways.items() if found}
    if not gains:
        return [Check("gain", False, "too few roads of each outcome can be compared")]
    return [
        _check_gain(gains, thresholds),
        _check_no_loss(gains, thresholds),
        _check_file(rankings, thresholds),
        _check_campaigns(rankings, thresholds),
    ]


def _check_gain(gains: dict[str, Gain], thresholds: Thresholds) -> Check:
    first, *others = gains.values()
    significance = (
        significance_of_either(first, others[0], thresholds.significance)
        if others
        else thresholds.significance
    )
    needed = {
        way: thresholds.min_apfd_gain + found.margin(significance) for way, found in gains.items()
    }
    way = max(gains, key=lambda way: gains[way].difference - needed[way])
    found = gains[way]
    detail = f"{_apfds(found)} {way}: a gain of {found.difference:+.4f}, where more than {needed[way]:.4f} is beyond chance"
    passed = found.difference > needed[way]
    return Check(
        "gain",
        passed,
        detail if passed else f"{detail}; short by {needed[way] - found.difference:.4f}",
    )


def _check_no_loss(gains: dict[str, Gain], thresholds: Thresholds) -> Check:
    worse = {way: _is_worse(found, thresholds) for way, found in gains.items()}
    details = [
        f"{_apfds(found)} {way}" + ", which is worse beyond chance" * worse[way]
        for way, found in gains.items()
    ]
    return Check("no loss", not any(worse.values()), "; ".join(details))


def _check_file(rankings: Rankings, thresholds: Thresholds) -> Check:
    """Out-of-fold scores come from other networks than the one that will be served, which may have gone wrong alone."""
    held_out, trained_on = rankings.without_history, rankings.trained_on
    if not trained_on.any():
        return Check("file", True, "every score is the file's own")
    own = replace(held_out, first=rankings.file_risk)
    gains = {
        "out of fold, on its training roads": gain(
            replace(own, second=held_out.first).take(trained_on)
        ),
        "for the incumbent, on roads new to it": gain(own.take(~trained_on)),
    }
    details = [f"{_apfds(found)} {where}" for where, found in gains.items() if found]
    passed = not any(_is_worse(found, thresholds) for found in gains.values() if found)
    return Check(
        "file",
        passed,
        f"the file itself has {'; '.join(details) or 'too few roads to be compared on'}",
    )


def _check_campaigns(rankings: Rankings, thresholds: Thresholds) -> Check:
    by_road = replace(rankings.without_history, cluster=rankings.road)
    parts = {
        name: by_road.take(rankings.campaign == name) for name in sorted(set(rankings.campaign))
    }
    large = {
        n: p
        for n, p in parts.items()
        if min(clusters_of_each_outcome(p.failed, p.cluster)) >= _CAMPAIGN_ROADS
    }
    gains = {name: found for name, part in large.items() if (found := gain(part))}
    # The significance is shared out, or among dozens of campaigns one would often look worse by chance.
    allowed = {
        name: max(
            thresholds.max_campaign_apfd_loss, found.margin(thresholds.significance / len(gains))
        )
        for name, found in gains.items()
    }
    worse = [
        f"{name!r} loses {-found.difference:.4f} APFD, where {allowed[name]:.4f} is allowed"
        for name, found in gains.items()
        if -found.difference > allowed[name]
    ]
    fine = f"none is clearly worse, of {len(gains)} with {_CAMPAIGN_ROADS} or more roads of each outcome"
    return Check("campaigns", not worse, "; ".join(worse) or fine)


def _is_worse(found: Gain, thresholds: Thresholds) -> bool:
    return -found.difference > found.margin(thresholds.significance)


def _apfds(found: Gain) -> str:
    return f"APFD {found.first:.4f} against {found.second:.4f}"
