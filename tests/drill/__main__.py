"""The drill: break things under `deploy`, run it again, and see that every promise held."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.drill.faults import PAST_EVERY_LIMIT, schedule
from tests.drill.rounds import drill
from tests.drill.sites import SITES
from tests.lab.lab import Lab

parser = argparse.ArgumentParser(prog="python -m tests.drill", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=150, help="for each runner")
parser.add_argument("--runner", choices=SITES, help="default: each in turn")
parser.add_argument("--longest", type=float, default=PAST_EVERY_LIMIT, help="outage, in seconds")
options = parser.parse_args()

lab = Lab(Path(tempfile.mkdtemp(prefix="trainops-drill-")))
print(f"Seed {options.seed}. Each command's log is in {lab.folder}", flush=True)
lab("lab.up")
faults, broken = [], []
for runner in [options.runner] if options.runner else SITES:
    print(f"The runner {runner}", flush=True)
    if runner == "kubernetes":
        lab("bootstrap", "--env", "lab")
    else:
        lab.shell("ansible-playbook -i inventory/lab playbooks/npu.yml")
    site = SITES[runner](lab)
    faults += (own := schedule(site.kinds, options.seed, options.faults, options.longest))
    broken += drill(site, own)

print(*(f"{count:4}  {kind}" for kind, count in Counter(f.kind for f in faults).items()), sep="\n")
print(*broken, f"{len(faults)} faults, {len(broken)} broken promises.", sep="\n")
sys.exit(1 if broken else 0)
