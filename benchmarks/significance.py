"""How often `compare` calls two tools different, on simulated scores.

python benchmarks/significance.py [DRAWS]
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from contests import called_different

from roadrank.cli.output import print_table

CONTESTS = [
    {},
    {"seeds": 1},
    {"seed_spread": 0.3},
    {"roads": 60},
    {"roads": 100, "runs": 4},
    {"metric": "apfdc"},
    {"tools": 5},
]
LEAD = 0.5  # in skill, which is about 0.08 in AUC

draws = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
rows = []
for settings in CONTESTS:
    false_alarms = called_different(draws, **settings)
    power = called_different(draws // 5, lead=LEAD, **settings)
    rows.append([str(settings), f"{false_alarms:.1%}", f"{power:.1%}"])
print_table(["settings", "equal tools", "one tool ahead"], rows)
