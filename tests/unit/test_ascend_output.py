"""The parsers, on samples written for these tests in the layouts that drivers print."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import ascend_parsers
from trainops.ascend import hccn, installers, pci, smi, versions
from trainops.compatibility.table import read_table
from trainops.errors import InputError, StageError

SAMPLES = Path(__file__).parent.parent / "fixtures/ascend"
DUO = (SAMPLES / "310p_duo_busy.txt").read_text()
LAYOUTS = {
    "910_old_driver": (
        "21.0.3",
        [(2, "910ProB", "OK", 31999, 32255, []), (5, "910ProB", "Critical", None, None, [])],
    ),
    "310p_duo_busy": (
        "24.1.rc3",
        [
            (0, "310P3", "OK", 1400, 44000, []),
            (1, "310P3", "OK", 1300, 43000, []),
            (2, "310P3", "OK", 1500, 44000, []),
            (3, "310P3", "Warning", 40100, 43000, [5120, 5121]),
        ],
    ),
    "910b_container_pids": ("26.0.rc1", [(14, "910B2C", "OK", 60000, 65536, [880001])]),
    "950_split_columns": ("25.7.0", [(3, "Ascend950PR", "OK", 7000, 131072, [61])]),
}
SAVINGS = {
    "as printed": lambda text: text,
    "from Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "between prompts": lambda text: f"\x1b]0;npu1\x07[npu1]$ npu-smi info | tee a\n{text}[npu1]$ ",
    "in colour": lambda text: text.replace("OK", "\x1b[1;32mOK\x1b[0m"),
    "with spaces collapsed": lambda text: re.sub(" +", " ", text),
    "with tabs": lambda text: re.sub(" {4,}", "\t", text),
    "from a web page": lambda text: text.replace(" ", "\xa0").replace("\n", "\n\n"),
    "in a log": lambda text: re.sub(r"(?m)^(?=.)", "2025-01-02T03:04:05+08:00 npu1: ", text),
    "after a grumble": lambda text: f"DrvMngGetConsoleLogLevel failed. (ret=4)\n{text}",
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_read_however_it_was_saved(layout, saving):
    info = smi.parse_info(SAVINGS[saving]((SAMPLES / f"{layout}.txt").read_text()))
    assert (info.driver, [tuple(c.as_json().values()) for c in info.chips]) == LAYOUTS[layout]


@pytest.mark.parametrize("saving", ["as printed", "in a log", "with spaces collapsed"])
def test_a_table_that_is_cut_anywhere_is_refused_or_known_to_lack_processes(saving):
    text, accepted = SAVINGS[saving](DUO).rstrip(), set()
    for length in range(len(text)):
        try:
            info = smi.parse_info(text[:length])
        except InputError:
            continue
        assert not info.lists_processes
        accepted.add(len(info.chips))
    # Cut at a rule, it looks like all that an old driver prints, unless a board lacks a chip.
    assert accepted == {1, 2, 4}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "holds no table of cards: no output"),
        ("bash: npu-smi: command not found", "command not found"),
        ("dcmi model initialized failed, because the device is used. ret is -8020", "container"),
        (DUO + DUO, "file:30: a second table"),
        (DUO.replace("Memory-Usage(MB)", "Capacity(MB)"), "no column for memory"),
        (DUO.replace("Memory-Usage(MB)", "Memory-Usage(GB)"), "not in MB"),
        (DUO.replace("1300 / 43000", ""), "file:11: .* does not fit"),
        (DUO.replace("1300 / 43000", "1,300 / 43,000"), "not an amount of memory"),
        (DUO.replace("| 1       3 ", "| 1       2 "), "device 2 is listed twice"),
        (DUO.replace("| 32896   1 ", "| 9       1 "), "process 5120 is on a chip that"),
        (re.sub(r"\| \d       [12] .*\n", "", DUO), "file:10: is not a chip"),
        ("\n".join(DUO.split("\n")[:6]), "lists no card"),
    ],
    ids=lambda value: "" if "\n" in value else value[:24],
)
def test_what_is_not_understood_is_an_error(text, said):
    with pytest.raises(InputError, match=said):
        smi.parse_info(text, "file")


@given(st.integers(0, len(DUO)), st.integers(0, 120), st.text("|+-=/ \n0a²", max_size=4))
def test_damaged_output_gives_cards_or_an_error(start, length, filler):
    try:
        chips = smi.parse_info(DUO[:start] + filler + DUO[start + length :]).chips
    except InputError as error:
        chips = error.findings
    assert chips


def test_the_mapping_is_read_by_its_header():
    newer = (
        "NPU ID  Chip ID  Chip Logic ID  Chip Phy-ID  Chip Name\n5 1 3 11 Ascend910\n5 2 - - Mcu"
    )
    slots = "NPU ID  Slot ID  Chip ID  Chip Phy-ID  Chip Name\n6 40 0 6 Ascend 950"
    assert smi.parse_mapping(newer) == [smi.Mapped(5, 1, 3, 11, "Ascend910")]
    assert smi.parse_mapping(slots) == [smi.Mapped(6, 0, 6, 6, "Ascend 950")]


def test_affinity_may_be_several_spans_or_absent():
    rows = "NPU2 X SYS PIX 0-1,8-9\nNPU6 SYS X SYS 4\n"
    found = smi.parse_topology(f"NPU2 NPU6 NIC0 CPU Affinity\n{rows}")
    assert found.cpus == {2: (0, 1, 8, 9), 6: (4,)}
    bare = smi.parse_topology("Phy-ID0 Phy-ID1\nPhy-ID0 X SIO\nPhy-ID1 SIO X")
    assert (bare.links[0, 1], bare.cpus) == ("SIO", {0: (), 1: ()})


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (ascend_parsers.parse_list, "Total Count : 2\nNPU ID : 0\nChip Count : 1"),
        (smi.parse_mapping, "NPU ID  Chip ID  Chip Logic ID  Chip Name\n0 0"),
        (smi.parse_topology, "NPU0 NPU1 CPU Affinity\nNPU0 X HCCS 0-3"),
        (ascend_parsers.parse_board, "Invalid card id."),
        (ascend_parsers.parse_health, "Invalid card id."),
        (pci.parse_listing, "sh: lspci: not found"),
        (hccn.parse_ip, "hccn_tool is busy, please try again."),
        (hccn.parse_ip, "ipaddr:10.8.0"),
        (hccn.parse_link, ""),
        (hccn.parse_ping, "device 0 PING 10.8.0.1"),
        (hccn.parse_conf, "address_0=10.8.0.1\naddress_0=10.8.0.2"),
        (hccn.parse_conf, "address_0=10.8.0.300"),
        (hccn.parse_conf, "address_0 10.8.0.3"),
        (versions.parse_version_file, "Version=\n"),
    ],
)
def test_partial_or_failed_output_is_an_error(parse, text):
    with pytest.raises(InputError, match=r"^there"):
        parse(text, "there")


def test_hccn_conf_keeps_repeated_keys_and_skips_comments():
    ports = hccn.parse_conf("# address_0=10.0.0.1\n" + (SAMPLES / "hccn.conf").read_text())
    assert ports[0] == hccn.Port("10.8.0.10", "255.255.255.0", "10.8.0.1")
    assert [key for key, _ in ports[0].others] == ["ip_route", "ip_route"]


def test_a_ping_without_a_summary_is_still_a_lost_one():
    assert hccn.parse_ping("recv time out seq=0\nrecv time out seq=1").loss_percent == 100


def test_a_host_has_one_known_kind_of_chip():
    def chip(*ids):
        return pci.chip_of(
            pci.parse_listing("".join(f"01:00.0 1200: 19e5:{i}\n" for i in ids)), "a"
        )

    assert chip("d802", "d802") == "910b"
    for ids, said in [((), "no Ascend card"), (("d8ff",), "d8ff"), (("d801", "d500"), "310p and")]:
        with pytest.raises(InputError, match=said):
            chip(*ids)


def test_versions_are_ordered_without_case():
    ordered = ["7.0.T10", "7.0.RC1.alpha003", "7.0.RC1", "7.0.rc2", "7.0.0", "7.0.1", "7.0.10"]
    assert sorted(ordered[3:] + ordered[2::-1], key=versions.order) == ordered
    assert versions.is_same("24.1.RC2", "24.1.rc2")
    assert read_table().driver_for("8.1.rc1") == "25.0.RC1"


def test_pre_releases_come_before_their_release_and_patches_after_it():
    ends = (".alpha002", "-beta", "-beta.1", "-beta.3", "-beta.10", "-rc.1", "", ".3", ".SPC1")
    keys = [versions.order(v) for v in ("9.0.1", *(f"9.1.0{end}" for end in ends), "9.1.1-beta.1")]
    assert keys == sorted(set(keys))
    assert versions.is_same("9.1.0-beta.3", "9.1.0.BETA3")


def test_firmware_and_cann_are_held_against_the_driver():
    driver = versions.parse_version_file(
        "Version=24.1.0\nInnerversion=V100R001C19B1\ncompatible_version_fw=[6.4.0,6.4.99],[7.0.0,7.5.99]"
    )
    firmwares = ["6.4.0.1.1", "6.5.0.1.1", "7.5.99.3.220", "7.10.0.1.1"]
    assert [versions.firmware_fits(driver, f) for f in firmwares] == [True, False, True, False]
    assert versions.firmware_fits(versions.parse_version_file("Version=20.1.0"), "1.0") is None
    lists = ["[V100R001C13,V100R001C20]", "[V100R001C13],[V100R001C20]", ""]
    canns = [versions.parse_version_file(f"version=8.0.0\ncompatible_version={x}") for x in lists]
    assert [ascend_parsers.cann_fits(driver, cann) for cann in canns] == [True, False, None]


def test_an_installers_exit_2_means_a_reboot_only_after_success():
    said = "[Driver] [\x1b[32mINFO\x1b[0m]Driver package upgraded successfully! Reboot needed"
    assert installers.outcome(said, 2, "a").needs_reboot
    with pytest.raises(StageError, match="exit 2: line 9: syntax error"):
        installers.outcome("line 9: syntax error", 2, "a")


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("ERR_NO:0x0091;ERR_DES:no such user", "Create the user"),
        ("The davinci nodes are occupied by some processes", "End the processes"),
        ("something new", "/var/log/ascend_seclog"),
    ],
)
def test_an_installers_failure_gets_its_remedy(line, remedy):
    with pytest.raises(StageError, match=f"{line}\n.*{remedy}"):
        installers.outcome(f"[Driver] [ERROR]{line}\n[Driver] [INFO]End time: 1", 1, "a")
