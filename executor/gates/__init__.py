"""Looks at a wave's gates in Prometheus, and judges what they show.

Start at watch.py, which takes one look. It lists the plan's tenants (tenants.py) and asks Prometheus about
them (reader.py). evidence.py sorts the answers, judge.py makes each gate's finding, and verdict.py says what
the findings mean for the plan. Those three and compare.py do no I/O.
"""
