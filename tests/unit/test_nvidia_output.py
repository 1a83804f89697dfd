"""What nvidia-smi and the kernel print. The fixtures are written after real layouts."""

import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainops.remote.gpu import GpuHost
from trainops_nvidia import health
from trainops_nvidia.cards import Unreadable, read

SAMPLES = Path(__file__).parent.parent / "fixtures/nvidia"
EXPECTED = {
    "table_418.txt": [
        (0, "Tesla V100-SXM2...", "OK", 15210, 16130, None, 20711),
        (1, "Tesla V100-SXM2...", "Critical", 0, 16130, None),
        (2, "GeForce GTX 1080", "Warning", 312, 8116, None),
    ],
    "table_525_broken.txt": [
        (0, "NVIDIA A100-SXM...", "OK", None, None, "MIG", 7311),
        (1, "unknown", "Critical", 0, 40960, None),
        (2, "unknown", "Critical", None, None, None),
        (3, "NVIDIA A100-SXM...", "OK", 30111, 40960, None),
    ],
    "query_390.txt": [
        (0, "Tesla P100-PCIE-16GB", "Warning", 825, 16280, None, 9120),
        (1, "Tesla P100-PCIE-16GB", "Critical", 0, 16280, None),
    ],
    "cards.csv": [
        (0, "NVIDIA L4", "OK", 1, 23034, None),
        (1, "NVIDIA L4", "Critical", 1, 23034, None),
        (2, "NVIDIA L4", "Critical", 1, 23034, None),
        (3, "NVIDIA GB10", "OK", None, None, None),
    ],
}
SAVED_AS = {
    "plain": lambda text: text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "indented": lambda text: re.sub(r"(?m)^", "    ", text),
    "from a web page": lambda text: text.replace(" ", "\xa0"),
    "coloured, with a prompt after it": lambda text: f"\x1b[0m{text}\x1b[32mops@a:~$\x1b[0m \n",
}
REFERENCE = {
    "rtx-2080-super": ("610.57.04", "7.5", 8192, None, 815, (28511, 28512)),
    "h100-80gb-hbm3": ("590.48.01", "9.0", 81559, None, 19818, (11327, 11328, 11345)),
    "h200-mig": ("590.48.01", "9.0", 143771, "MIG", 16959, (12249, 12250, 12267)),
}


def sample(name):
    return (SAMPLES / name).read_text()


def rows(text):
    return [
        (c.id, c.name, c.health, c.memory_used_mb, c.memory_total_mb, c.mode, *c.pids)
        for c in read(text, "f").cards
    ]


def warnings(text):
    return " ".join(problem for problem, _ in read(text, "f").warnings)


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize("name", EXPECTED)
def test_each_layout_is_read_however_it_was_saved(name, how):
    assert rows(SAVED_AS[how](sample(name))) == EXPECTED[name]


def test_the_driver_is_found_in_each_layout():
    drivers = [read(sample(name), "f").driver for name in EXPECTED]
    assert drivers == ["418.87.01", "525.105.17", "390.87", "570.86.15"]


def test_memory_that_no_visible_process_uses_still_holds_a_card_but_a_desktop_does_not():
    assert not read(sample("table_525_broken.txt"), "f").cards[3].is_idle
    assert read(sample("table_418.txt"), "f").cards[2].is_idle


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_csv_may_have_been_through_a_spreadsheet(delimiter):
    assert rows(sample("cards.csv").replace(", ", delimiter)) == EXPECTED["cards.csv"]


def test_a_csv_with_no_header_needs_its_command_line():
    command = "$ nvidia-smi --query-gpu=name,memory.used,memory.total --format=csv,noheader,nounits"
    assert rows(f"{command}\nTesla T4, 3, 15360\n") == [(0, "Tesla T4", "UNKNOWN", 3, 15360, None)]
    with pytest.raises(Unreadable, match="with its header"):
        read("Tesla T4, 3, 15360\n", "f")


def test_rows_that_name_no_card_may_be_one_cards_readings():
    assert "which card" in warnings("name, memory.used\nTesla T4, 3\nTesla T4, 9\n")


def test_a_list_of_processes_is_matched_to_the_cards_by_uuid():
    cards = "GPU 0: Tesla T4 (UUID: GPU-aa)\nGPU 1: Tesla T4 (UUID: GPU-bb)\n"
    processes = "gpu_uuid, pid, process_name\nGPU-bb, 7, a, b\nGPU-aa, 8, nvidia-cuda-mps-server\n"
    assert [card.pids for card in read(cards + processes, "f").cards] == [(), (7,)]


def test_the_next_command_line_ends_a_csv():
    command = "$ nvidia-smi --query-compute-apps=gpu_uuid,pid --format=csv"
    text = f"uuid, name, index\nGPU-aa, T4, 0\n{command}\n"
    assert read(text + "gpu_uuid, pid\nGPU-aa, 7\n", "f").cards[0].pids == (7,)


def test_a_lost_card_with_no_index_takes_none_from_another():
    text = sample("table_525_broken.txt").replace("GPU2: 0000", "GPU 0000")
    assert rows(text) == EXPECTED["table_525_broken.txt"]


def test_of_several_readings_the_last_is_shown_with_a_warning():
    text = sample("table_418.txt")
    twice = text + text.replace("20711", "20712")
    assert rows(twice)[0][-1] == 20712
    assert "several readings" in warnings(twice)


@pytest.mark.parametrize("name", ["table_418.txt", "query_390.txt"])
def test_a_file_that_is_cut_short_never_passes_for_a_whole_one(name):
    text = sample(name).rstrip()
    for end in range(len(text)):
        with suppress(Unreadable):
            assert rows(text[:end]) == EXPECTED[name] or warnings(text[:end]), text[:end][-200:]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch\nNVML library: 5", "Reboot"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "dkms"),
        ("No devices were found\n", "lspci"),
        ("", "no output"),
        ("index, name, memory.used [MiB]\n0, Tesla T4\n", "f:2.*has 2 of 3 values"),
    ],
)
def test_a_saved_error_is_an_error_and_not_zero_cards(text, said):
    with pytest.raises(Unreadable, match=said):
        read(text, "f")


@given(st.sampled_from(list(EXPECTED)), st.integers(0, 2000), st.integers(0, 90), st.text())
def test_damaged_text_is_read_or_refused_and_never_crashes(name, start, length, junk):
    text = sample(name)
    try:
        assert read(text[:start] + junk + text[start + length :], "f").cards
    except Unreadable as error:
        assert len(error.args) == 3  # noqa: PT017


@pytest.mark.parametrize(
    ("events", "critical"),
    [
        ([(199_000, 79)], [True]),
        ([(199_000, 13), (199_000, 31), (199_000, 43), (199_000, 94), (199_000, 109)], []),
        ([(199_000, 109), (199_001, 109)], [True]),
        ([(5, 48)], [False]),
        ([(199_000, 119), "NVRM: loading NVIDIA UNIX x86_64 Kernel Module"], []),
    ],
)
def test_only_serious_xids_since_the_driver_was_loaded_count(events, critical):
    line = "[{}.1] gpu1 kernel: NVRM: Xid (PCI:0000:3b:00): {}, pid='<unknown>'".format
    log = "\n".join(each if isinstance(each, str) else line(*each) for each in events)
    faults = health.xid_faults(log, uptime=200_000).get(health.slot("00000000:3B:00.0"), [])
    assert [fault.is_critical for fault in faults] == critical


@pytest.mark.parametrize(
    ("visible", "offered"),
    [(None, [0, 1]), ("", []), ("-1", []), ("1,0", [1, 0]), ("GPU-66,7,0", [1]), ("GPU-", [])],
)
def test_the_shells_variable_is_read_as_cuda_reads_it(visible, offered):
    cards = dict(enumerate(read(sample("query_390.txt"), "f").cards))
    assert [card.id for card in GpuHost("a", "", cards, visible=visible).offered] == offered


@pytest.mark.skipif(not os.environ.get("TRAINOPS_REFERENCE"), reason="TRAINOPS_REFERENCE is unset")
@pytest.mark.parametrize("card", REFERENCE)
def test_every_layout_of_a_real_capture_says_the_same(card):
    driver, capability, total, mode, used, pids = REFERENCE[card]
    (path,) = Path(os.environ["TRAINOPS_REFERENCE"], "nvidia").glob(f"*{card}*")
    outputs = {"": [], "-q": [], "--query-gpu": [], "--query-compute-apps": []}
    for flag, text in re.findall(
        r"(?ms)^# \$ nvidia-smi ([\w-]*)[^\n]*\n#+\n(.*?)^#", path.read_text()
    ):
        outputs.get(flag, []).append(text)
    table, query, cards, processes = outputs.values()
    both = [one + other for one, other in zip(cards, processes, strict=True)]

    for idle, loaded in (table, query, both):
        (before,), (after,) = read(idle, "f").cards, read(loaded, "f").cards
        assert (before.is_idle, before.health, before.is_usable) == (True, "OK", not mode)
        assert (after.memory_total_mb, after.mode, after.memory_used_mb) == (total, mode, used)
        assert (after.pids, read(loaded, "f").driver, warnings(loaded)) == (pids, driver, "")
    (whole,) = read(path.read_text(), "f").cards
    assert (whole.compute_capability, whole.pids) == (capability, pids)
