import json
from pathlib import Path

from tests.lab import states
from tests.lab.lab import machine_state
from trainops.lab import layout, sandbox


def members_of(namespace):
    def namespace_of(process):
        try:
            return (process / "ns/net").readlink()
        except OSError:
            return None

    return [p for p in Path("/proc").glob("[0-9]*") if namespace_of(p) == namespace]


def test_down_leaves_nothing_and_the_inventory_then_refuses_to_load(lab):
    before = json.loads(states.MACHINE_BEFORE.read_text())
    namespace = Path(f"/proc/{sandbox.first_process()}/ns/net").readlink()
    assert members_of(namespace)
    lab("lab.down")
    assert members_of(namespace) == []
    assert machine_state() == before
    assert not layout.STATE.exists()
    said = lab.shell("ansible-playbook -i inventory/lab playbooks/site.yml", status=1)
    assert "The lab is down" in said
