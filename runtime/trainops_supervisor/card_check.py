"""Whether this host's cards are still healthy and free, for either vendor. It needs no sudo."""

from typing import Iterator, List, Sequence

from trainops_ascend import smi_table
from trainops_ascend.program import npu_smi
from trainops_nvidia import probe, survey
from trainops_supervisor.claims import Card


def problems(cards: Sequence[Card], seconds: float = survey.SECONDS) -> List[str]:
    """Say why a job cannot start on these cards now. Ask once the run's own processes are gone."""
    gpus = [card for card in cards if isinstance(card, str)]
    npus = [card for card in cards if isinstance(card, int)]
    return [*(survey.problems(gpus, seconds) if gpus else ()), *_npu_problems(npus, seconds)]


def _npu_problems(cards: Sequence[int], seconds: float) -> Iterator[str]:
    program = npu_smi() if cards else None
    if program is None:  # As in a container that was not given it.
        return
    status, text = probe.run([program, "info"], seconds)
    try:
        chips = {chip.id: chip for chip in smi_table.read_tables(text, "npu-smi").chips}
    except smi_table.Unreadable as error:
        yield "npu-smi " + (
            "gave no answer in time" if status == probe.TIMED_OUT else error.args[1]
        )
        return
    for card in cards:
        if card not in chips:
            yield "card {} is lost".format(card)
        elif chips[card].health.lower() not in smi_table.WORKING:
            yield "card {}: its health is {}".format(card, chips[card].health)
        elif chips[card].pids:
            yield "card {} is held by process {}".format(card, chips[card].pids[0])
