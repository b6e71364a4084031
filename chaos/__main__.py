"""`python -m chaos` runs the chaos test, and exits 1 if a rule was broken."""

import argparse
import logging
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from pydantic import TypeAdapter

from chaos.checker import check
from chaos.checker.vacuity import check_vacuity
from chaos.evidence import Evidence, Kind
from chaos.report import report
from chaos.run import run

_LOGS = Path("build/chaos")
_FEWEST_TENANTS = 20


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos", description="Run Executor under faults.")
    parser.add_argument("--seed", type=int, default=1, help="chooses the plans, the actions and the faults")
    parser.add_argument(
        "--faults", type=int, default=210, help=f"how many to inject; at least {len(Kind)}, one of each kind"
    )
    parser.add_argument("--tenants", type=int, default=2000, help=f"how many; at least {_FEWEST_TENANTS}")
    parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes, too")
    options = parser.parse_args()
    if options.faults < len(Kind) or options.tenants < _FEWEST_TENANTS:
        parser.error(f"give at least {len(Kind)} faults and {_FEWEST_TENANTS} tenants")
    # Turn these signals into an exit that runs the clean-up. Otherwise frozen processes would be left behind.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))

    _LOGS.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"seed-{options.seed}-", dir=_LOGS)).resolve()
    logging.basicConfig(filename=folder / "client.log", format="%(created).3f %(name)s %(message)s")
    print(
        f"Seed {options.seed}: {options.faults} faults, {options.tenants:,} tenants. Logs: {folder}",
        flush=True,
    )
    began = time.monotonic()
    evidence = run(folder, options.seed, options.faults, options.tenants)
    (folder / "evidence.json").write_bytes(TypeAdapter(Evidence).dump_json(evidence))
    verdict = check(evidence)
    check_vacuity(evidence, verdict, options.faults, options.tenants)
    print(*report(evidence, verdict), sep="\n")
    outcome = f"FAILED. Its logs are kept in {folder}" if verdict.violations else "passed"
    print(f"\nSeed {options.seed}, {time.monotonic() - began:.0f} s: {outcome}")
    if not (verdict.violations or options.keep):
        shutil.rmtree(folder)
    return int(bool(verdict.violations))


if __name__ == "__main__":
    sys.exit(main())
