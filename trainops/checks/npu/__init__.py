"""Whether the chosen Ascend cards can train together, and the job's Python can use them."""

from trainops.checks.npu.cann import check_cann
from trainops.checks.npu.cards import check_cards, check_layout
from trainops.checks.npu.own_table import check_ranktable

__all__ = ["check_cann", "check_cards", "check_layout", "check_ranktable"]
