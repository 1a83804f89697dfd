"""Output from real hosts. It is not ours to ship, so TRAINOPS_REFERENCE names its folder."""

import os
from pathlib import Path

import pytest

from tests import ascend_parsers
from trainops.ascend import hccn, installers, pci, ranktable, smi, versions
from trainops.config.text import read_text
from trainops.errors import InputError

FOLDER = Path(os.environ.get("TRAINOPS_REFERENCE", ""), "ascend")
pytestmark = pytest.mark.skipif(
    not os.environ.get("TRAINOPS_REFERENCE"), reason="TRAINOPS_REFERENCE is unset"
)


def info(text):
    found = smi.parse_info(text)
    chips = [
        (c.id, c.name, c.health, c.memory_used_mb, c.memory_total_mb, *c.pids) for c in found.chips
    ]
    return found.driver, chips


def refusal(text):
    with pytest.raises(InputError) as caught:
        smi.parse_info(text)
    return caught.value.findings[0].problem.partition(":")[0]


def mapping(text):
    return [(m.npu, m.chip, m.logical_id, m.name) for m in smi.parse_mapping(text)]


def topology(text):
    found = smi.parse_topology(text)
    spans = [(cpus[0], cpus[-1], len(cpus)) for cpus in found.cpus.values()]
    return len(found.links), set(found.links.values()), spans


def full_conf(text):
    ports = hccn.parse_conf(text)
    rest = {
        (p.netmask, p.gateway, p.netdetect, dict(p.others)["tls_enable"]) for p in ports.values()
    }
    return list(ports), ports[0].address, ports[7].address, rest


def arp_conf(text):
    ports = hccn.parse_conf(text)
    return list(ports), ports[1].address, ports[15].address, dict(ports[0].others)["arp"][:10]


def driver(text):
    found = versions.parse_version_file(text)
    return found.version, found.ranges("compatible_version_fw")


def firmware(text):
    found = versions.parse_version_file(text)
    its_driver = versions.parse_version_file(read_text(FOLDER / "driver_version.info"))
    fits = versions.firmware_fits(its_driver, found.version)
    return found.version, found.values["package_version"], fits


def values(*keys):
    return lambda text: [versions.parse_values(text)[key] for key in keys]


def table(text):
    found = ranktable.parse(text)
    ranks = [(server.id, rank.rank, rank.device_id) for server, rank in found.ranks]
    findings = ranktable.validate(found, "table", "910")
    kinds = ("old group_list", "share a /24", "server_id", "not an address")
    said = {(f.severity, next(k for k in kinds if k in f.problem)) for f in findings}
    return found.version, ranks, said


def podname_table(text):
    return table(text), ranktable.parse(text).ranks[0][1].address


def installed(text):
    return installers.outcome(text, 0, "host")


IS_OLD = ("warning", "old group_list")
B4_USED = (2894, 2653, 2836, 2842, 2653, 2836, 2659, 2659)
P3_USED = (1596, 1325, 1452, 1444, 1353, 1529, 1656, 1278)
EXPECTED = {
    "info_910A_23.0.rc1.b070_warning.txt": (
        info,
        (
            "23.0.rc1.b070",
            [(n, "910A", "Warning", u, 32768) for n, u in enumerate((3, 3, 30750, 0))],
        ),
    ),
    "info_910B4_25.2.0_one_process.txt": (
        info,
        ("25.2.0", [(n, "910B4", "OK", u, 32768, *[472206][n:]) for n, u in enumerate(B4_USED)]),
    ),
    "info_310B4_23.0.0_alarm.txt": (info, ("23.0.0", [(0, "310B4", "Alarm", 3628, 15609)])),
    "info_A3_25.2.0_two_chips.txt": (
        info,
        (
            "25.2.0",
            [
                *((n, "Ascend910", "OK", u, 65536) for n, u in enumerate((3133, 2876, 3116))),
                (3, "Ascend910", "OK", 10568, 65536, 990711),
            ],
        ),
    ),
    "info_310P3_24.1.0.1_duo.txt": (
        info,
        ("24.1.0.1", [(n, "310P3", "OK", u, (44280, 43693)[n % 2]) for n, u in enumerate(P3_USED)]),
    ),
    "info_910B_warning_fragment.txt": (
        info,
        (None, [(0, "910B2", "OK", 7752, 65536), (1, "910B1", "Warning", 3440, 65536)]),
    ),
    "info_error_8005.txt": (refusal, "npu-smi failed with error -8005"),
    "info_m_910A.txt": (mapping, [(n, 0, n, "Ascend 910A") for n in range(8)]),
    "info_m_with_mcu.txt": (mapping, [(0, 0, 0, "Ascend xxx")]),
    "info_l_A2_sparse_ids.txt": (ascend_parsers.parse_list, {0: 1, 6: 1}),
    "info_l_card_count.txt": (ascend_parsers.parse_list, {0: 1}),
    "info_t_board_910A.txt": (
        ascend_parsers.parse_board,
        ascend_parsers.Board("23.0.5", "7.1.0.7.220", "OK", "0x02", "19e5:d801"),
    ),
    "info_t_health_alarm.txt": (
        ascend_parsers.parse_health,
        ascend_parsers.Health("Alarm", ("A4025021", "8C03A000", "8C084E00")),
    ),
    "info_t_topo_910B.txt": (
        topology,
        (56, {"HCCS"}, [(n, n + 23, 24) for n in (144, 0, 144, 0, 96, 48, 96, 48)]),
    ),
    "lspci_910A.txt": (lambda text: [d.device_id for d in pci.parse_listing(text)], ["d801"] * 8),
    "hccn_ip.txt": (hccn.parse_ip, hccn.Port("10.20.11.24", "255.255.255.0")),
    "hccn_ip_unset.stderr.txt": (hccn.parse_ip, hccn.Port()),
    "hccn_ping_ok.txt": (hccn.parse_ping, hccn.Ping(3, 3)),
    "hccn_conf_minimal.conf": (
        hccn.parse_conf,
        {n: hccn.Port(f"10.20.11.{11 + n}", "255.255.255.0") for n in range(8)},
    ),
    "hccn_conf_8_full.conf": (
        full_conf,
        (
            [*range(8)],
            "127.0.0.45",
            "127.0.0.223",
            {("255.255.0.0", "127.0.0.1", "127.0.0.1", "0")},
        ),
    ),
    "hccn_conf_16_arp.conf": (arp_conf, ([*range(16)], "127.0.0.114", "127.0.0.94", "-i eth0 -s")),
    "hccn_link_up.txt": (hccn.parse_link, True),
    "hccn_link_down.txt": (hccn.parse_link, False),
    "hccn_net_health_init.txt": (ascend_parsers.parse_net_health, "Init"),
    "hccn_net_health_socket_failed.txt": (ascend_parsers.parse_net_health, "Socket failed"),
    "hccn_net_health_success.txt": (ascend_parsers.parse_net_health, "Success"),
    "hccn_tls.txt": (hccn.parse_tls, False),
    "driver_version.info": (driver, ("23.0.7", [("7.0.0", "7.1.99")])),
    "firmware_version.info": (firmware, ("7.1.0.11.220", "23.0.7", True)),
    "ascend_toolkit_install.info": (
        values("version", "arch", "innerversion"),
        ["7.0.T10", "aarch64", "V100R001C13B222"],
    ),
    "ascend_install.info": (
        values(
            *("username", "usergroup", "driver_install_for_all"),
            *("driver_install_path_param", "firmware_install_path_param"),
        ),
        ["HwHiAiUser", "HwHiAiUser", "yes", "/usr/local/Ascend", "/usr/local/Ascend"],
    ),
    "run_driver_full.stdout.txt": (
        installed,
        installers.InstallResult(needs_reboot=False, chips=None),
    ),
    "run_firmware_full.stdout.txt": (
        installed,
        installers.InstallResult(needs_reboot=True, chips=8),
    ),
    "ranktable_v1_8p.json": (table, ("1.0", [("127.0.0.1", n, n) for n in range(8)], set())),
    "ranktable_grouplist_2p.json": (
        table,
        ("group_list", [("0.0.0.0", 0, 0), ("0.0.0.0", 1, 1)], {IS_OLD}),
    ),
    "ranktable_grouplist_podname_1p.json": (
        podname_table,
        (("group_list", [("127.0.0.1", 0, 2)], {IS_OLD}), "192.168.101.102"),
    ),
    "ranktable_grouplist_16p.json": (
        table,
        (
            "group_list",
            [("192.0.2.104" if n < 8 else "192.0.2.102", n, n % 8) for n in range(16)],
            {IS_OLD, ("warning", "share a /24")},
        ),
    ),
    "ranktable_v1_16p_masked.json": (
        table,
        (
            "1.0",
            [("10.*.*.*", n, n % 8) for n in range(16)],
            {("error", "server_id"), ("error", "not an address")},
        ),
    ),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_captured_file_reads_as_its_source_says(name):
    read, expected = EXPECTED[name]
    assert read(read_text(FOLDER / name)) == expected


def test_every_captured_file_has_an_expectation():
    assert {path.name for path in FOLDER.iterdir()} - {"SOURCES.md"} == set(EXPECTED)
