"""The stand-ins keep the vendor's rules and exit statuses, and the parsers read all they print."""

import pytest

from tests import ascend_parsers
from tests.ascend_hosts import Host, needs_namespaces, write
from trainops.ascend import hccn, pci, smi

pytestmark = needs_namespaces


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path, "a", cards=8)


def tool(host, words):
    done = host.run("hccn_tool", *words.split())
    return done.returncode, done.stdout + done.stderr


def test_hccn_tool_refuses_with_the_vendors_statuses(host):
    before = (host.root / "etc/hccn.conf").read_text()
    host.switch("address.1=")
    refusals = {
        "-i 1 -ip -g": 13,
        "-i 0 -gateway -g": 2,
        "-i 8 -ip -g": 4,
        "-i 0 -ip -s address 10.8.0.256 netmask 255.255.255.0": 6,
        "-i 0 -ip -s address 192.168.2.5 netmask 255.255.255.0": 7,
        "-i 0 -gateway -s gateway 10.9.0.1": 8,
    }
    assert {words: tool(host, words)[0] for words in refusals} == refusals
    host.log_in_as_user()
    assert tool(host, "-i 0 -ip -s address 10.8.0.5 netmask 255.255.255.0")[0] == 12
    assert (host.root / "etc/hccn.conf").read_text() == before


def test_hccn_tool_saves_and_a_new_subnet_drops_the_gateway(host):
    def saved():
        return hccn.parse_conf((host.root / "etc/hccn.conf").read_text())[0]

    tool(host, "-i 0 -gateway -s gateway 10.8.0.1")
    tool(host, "-i 0 -netdetect -s address 10.8.0.1")
    assert saved() == hccn.Port("10.8.0.10", "255.255.255.0", "10.8.0.1", "10.8.0.1")
    assert hccn.parse_gateway(tool(host, "-i 0 -gateway -g")[1]) == "10.8.0.1"
    assert hccn.parse_netdetect(tool(host, "-i 0 -netdetect -g")[1]) == "10.8.0.1"
    assert ascend_parsers.parse_net_health(tool(host, "-i 0 -net_health -g")[1]) == "Success"
    tool(host, "-i 0 -ip -s address 10.9.0.10 netmask 255.255.0.0")
    assert saved() == hccn.Port("10.9.0.10", "255.255.0.0", None, "10.8.0.1")


def test_recovery_applies_the_saved_file(host):
    write(host.root / "etc/hccn.conf", "address_2=10.7.0.2\nnetmask_2=255.255.255.0\n")
    assert "dev:2 recovery success" in tool(host, "-a -cfg recovery")[1]
    assert hccn.parse_ip(tool(host, "-i 2 -ip -g")[1]).address == "10.7.0.2"


def test_the_pci_listing_has_bridges_that_are_not_cards(host):
    assert host.run("lspci", "-d", "19e5:d801").stdout.count("\n") == 16
    for flags in ([], ["-n"], ["-Dnn"], ["-mm"], ["-nmm"]):
        assert [d.chip for d in pci.parse_listing(host.run("lspci", *flags).stdout)] == ["910"] * 8


def test_npu_smi_answers_its_other_queries(host):
    def ask(words):
        return host.run("npu-smi", "info", *words.split()).stdout

    host.switch("health.5=Alarm")
    assert ascend_parsers.parse_list(ask("-l")) == dict.fromkeys(range(8), 1)
    assert ascend_parsers.parse_health(ask("-t health -i 5")) == ascend_parsers.Health(
        "Alarm", ("80E01801",)
    )
    assert ascend_parsers.parse_board(ask("-t board -i 0")).compatibility == "OK"
    topology = smi.parse_topology(ask("-t topo"))
    assert (topology.links[0, 3], topology.links[3, 4]) == ("HCCS", "SYS")
    assert topology.cpus[0] >= topology.cpus[1]


def test_the_switch_refuses_a_misspelt_fault_and_clears_the_rest(host):
    assert "bussy.0=1 is not understood" in host.run("ascend-stand-in", "bussy.0=1").stderr
    host.switch("busy.0=5", "smi-error=-8020", "clear")
    assert not any(chip.pids for chip in smi.parse_info(host.run("npu-smi", "info").stdout).chips)
