"""Chooses the radius of a family, and times the search.

    python benchmarks/families.py FOLDER [radius] [time]

FOLDER holds the public results. `radius` takes the pairs of roads at each distance, and prints how
well their outcomes and margins agree. In a search's results (frenetic), close pairs are mutants and
come from one campaign. In a dense set (rilast), they are mostly chance, and a radius should join
few of them.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import rankdata

import roadrank
from roadrank.results.target import margins_of
from roadrank.roads.families import RADIUS_DEGREES, SHAPE_SIZE, Families, shapes_of
from roadrank.roads.identity import SIGNATURE_SIZE, relative_signatures

DEGREES = (2, 4, 6, 8, 12, 16, 24)
SIGNATURE_PERCENTAGES = (0.5, 0.75, 1, 1.5, 2, 3)


def one_run_of_each_road(path):
    results = roadrank.read(path).results()
    return results.take(np.unique(results.road_number, return_index=True)[1])


def agreement(values, pairs):
    """The correlation between a road's value and its partner's. Every road weighs the same."""
    pairs = pairs[np.isfinite(values[pairs]).all(axis=1)]
    road, partner = np.concatenate([pairs, pairs[:, ::-1]]).T
    if len(pairs) < 10 or not values[road].std():
        return np.nan
    covariance = np.cov(values[road], values[partner], aweights=1 / np.bincount(road)[road])
    return covariance[0, 1] / covariance[0, 0]


def print_by_distance(results, points, distances):
    pairs = KDTree(points).query_pairs(distances[-1], p=np.inf, output_type="ndarray")
    distance = np.abs(points[pairs[:, 0]] - points[pairs[:, 1]]).max(axis=1)
    margin_rank = rankdata(margins_of(results), nan_policy="omit")
    print("up to   pairs  one campaign  outcomes  margins  roads with one this near")
    for low, high in zip((0, *distances), distances, strict=False):
        band = pairs[(low <= distance) & (distance < high)]
        first, second = results.campaign[band.T]
        one_campaign = (first == second).sum() / max(len(band), 1)
        joined = len(np.unique(pairs[distance < high])) / len(results)
        print(
            f"{high:5g}{len(band):8}{one_campaign:14.0%}"
            f"{agreement(results.failed.astype(float), band):10.2f}"
            f"{agreement(margin_rank, band):9.2f}{joined:26.1%}"
        )


def radius(folder):
    for name in ("frenetic", "rilast"):
        results = one_run_of_each_road(folder / f"{name}.json.gz")
        print(f"\n{name}, by degrees of heading (and half as many per cent of length)")
        print_by_distance(results, shapes_of(results.roads) * RADIUS_DEGREES, DEGREES)
        print(f"\n{name}, by signature, in per cent of the length")
        signatures = relative_signatures(results.signatures) * 100
        print_by_distance(results, signatures, SIGNATURE_PERCENTAGES)


def timing(folder):
    """On shapes as dense as rilast's, and on mutants of one road."""
    rng = np.random.default_rng(0)
    rilast = shapes_of(one_run_of_each_road(folder / "rilast.json.gz").roads)
    for count in (32_580, 325_800):
        kinds = {
            "dense": rng.multivariate_normal(rilast.mean(axis=0), np.cov(rilast.T), count),
            "one road's mutants": rng.normal(0, 0.25, (count, SHAPE_SIZE)),
        }
        signatures = rng.uniform(50, 200, (count, SIGNATURE_SIZE))
        for kind, shapes in kinds.items():
            start_s = time.process_time()
            sizes = np.bincount(Families.of(shapes, signatures, np.arange(count)).number)
            print(
                f"{count:,} roads, {kind}: {time.process_time() - start_s:.1f} s of processor "
                f"time, {len(sizes):,} families, the largest of {sizes.max():,}"
            )


if __name__ == "__main__":
    parts = {"radius": radius, "time": timing}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
