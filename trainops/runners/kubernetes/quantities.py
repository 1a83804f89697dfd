"""Kubernetes quantities, such as 500m and 2Gi, as whole thousandths."""

import re
from collections import Counter
from collections.abc import Mapping

from trainops.runners.kubernetes.manifests import quantity

FACTORS = {"m": 1e-3, "": 1, **{u: 1000**n for n, u in enumerate("kMGTP", 1)}}
FACTORS |= {f"{unit}i": 1024**n for n, unit in enumerate("KMGTP", 1)}
QUANTITY = r"(\d*\.?\d+(?:e\d+)?)(m|[kKMGTP]i?|)"


def amounts(quantities: Mapping[str, object]) -> Counter[str]:
    """Parse quantities into thousandths, so that cores are whole numbers."""
    parsed: Counter[str] = Counter()
    for name, text in quantities.items():
        if match := re.fullmatch(QUANTITY, str(text)):
            parsed[name] = round(float(match[1]) * FACTORS[match[2]] * 1000)
    return parsed


def written(thousandths: int) -> str:
    if thousandths % 1000:
        return f"{thousandths}m"
    return quantity(thousandths // 1000) if thousandths else "0"
