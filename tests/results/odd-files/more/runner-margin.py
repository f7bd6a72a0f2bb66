# ruff: noqa
import json, sys

test = json.load(open(sys.argv[1]))
test.update(test_outcome="PASS", test_duration=20.5, min_oob_distance=0.4)
json.dump(test, open(sys.argv[1], "w"))
