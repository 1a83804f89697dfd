"""Real supervisors on guests that share a kernel NFS export, started as a kubelet would."""

import base64
import json
import shlex
import subprocess
import uuid
from dataclasses import replace

from tests.conftest import ROOT, wait_for
from tests.kernel import layout
from tests.kernel.network import PATIENCE
from tests.supervisors import plan_of
from trainops.plan import Channel

MOUNT = "/mnt/trainops"
RUNTIME = "/opt/runtime"


def prepare(guest, version, runtime=ROOT / "runtime"):
    """Mount the export that squashes root, with no option but the version."""
    packed = ["tar", "-cz", "--exclude=__pycache__", "-C", runtime, "trainops_supervisor"]
    text = base64.b64encode(subprocess.check_output(packed)).decode()
    guest.run(f"""
        mkdir -p {MOUNT} {RUNTIME}
        mount -t nfs -o vers={version} {layout.ADDRESSES["nas"]}:{layout.SQUASHED} {MOUNT}
        echo {text} | base64 -d | tar -xz -C {RUNTIME}
        python3 -m compileall -q {RUNTIME}
        """)


def python(guest, code):
    """Evaluate an expression there, with the supervisor's modules, and return its value."""
    program = (
        f"import json\nfrom trainops_supervisor import agent, folder\nprint(json.dumps({code}))"
    )
    return json.loads(guest.run(f"PYTHONPATH={RUNTIME} python3 -c {shlex.quote(program)}"))


class Run:
    """A run of one worker on each guest. The first leads, and the last plays the storage pod."""

    def __init__(self, nas, guests, script, **keys):
        self.nas, self.guests, self.id = nas, guests, f"run-{uuid.uuid4().hex[:6]}"
        self.dir, self.stored = f"{MOUNT}/runs/{self.id}", f"{layout.SQUASHED}/runs/{self.id}"
        token = python(guests[-1], f"agent.prepare_launch({self.dir!r}, 1)")
        channel = Channel(guests[0].address, 22220, guests[0].address)
        plan = plan_of(script, f"{self.dir}/output", len(guests), **keys)
        text = json.dumps(replace(plan, channel=channel, token_file=token).as_json())
        for guest in set(guests):
            guest.run(f"printf %s {shlex.quote(text)} >/tmp/{self.id}.json")

    def start(self, index, *properties, on=None):
        """Start a supervisor as a unit with these properties, and return the unit's name."""
        guest, unit = on or self.guests[index], f"{self.id}-{index}-{uuid.uuid4().hex[:4]}"
        options = " ".join(f"--property={each}" for each in properties)
        guest.run(
            f"systemd-run --unit={unit} --remain-after-exit --setenv=PYTHONPATH={RUNTIME} "
            f"{options} python3 -m trainops_supervisor --plan=/tmp/{self.id}.json "
            f"{self.dir} 1 worker-{index}"
        )
        return guest, unit

    def start_all(self):
        """The lead starts last, so the others have looked for its files before they exist."""
        return [self.start(index) for index in reversed(range(len(self.guests)))][::-1]

    def stop(self):
        python(self.guests[-1], f"agent.request_stop('{self.dir}/launches/1/stop.json')")

    def wait_for(self, *names):
        """Wait for files, on the server, which has no cache."""
        test = " && ".join(f"test -e {self.stored}/{name}" for name in names)
        self.nas.run(f"until {test}; do sleep 1; done")

    def text(self, name):
        return self.nas.run(f"cat {self.stored}/{name}")

    def times(self, *names):
        """When files were last written, all by the server's clock."""
        paths = " ".join(f"{self.stored}/{name}" for name in names)
        return list(map(float, self.nas.run(f"stat --format=%.3Y {paths}").split()))

    def verdict(self):
        self.wait_for("launches/1/verdict.json")
        verdict = json.loads(self.text("launches/1/verdict.json"))
        self.failure = verdict["failure"]
        return (self.failure or {"code": "succeeded"})["code"], verdict["attempts"]

    def seen_from(self, guest, name):
        """One of the launch's files, as `status` would get it through that guest."""
        state = python(guest, f"agent.read_launch({self.dir!r}, 1, {{}}, None)['state']")
        return json.loads(state.get(f"launches/1/{name}", "null"))


def exit_status(guest, unit):
    """Wait for a supervisor to end. A signal gives its number."""
    ask = f"systemctl show --value --property=ExecMainCode --property=ExecMainStatus {unit}"
    return int(wait_for(lambda: (said := guest.run(ask).split())[0] != "0" and said, PATIENCE)[1])
