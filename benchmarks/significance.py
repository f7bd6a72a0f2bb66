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
]
CONTESTS += [{"tools": 5}]
draws = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
rows = [
    [
        str(own),
        *(
            f"{called_different(n, lead=lead, **own):.1%}"
            for n, lead in ((draws, 0), (draws // 5, 0.5))
        ),
    ]
    for own in CONTESTS
]
print_table(["settings", "equal tools", "one tool ahead"], rows)
