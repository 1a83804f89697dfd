from itertools import product

from trainops.runners.kubernetes.quantities import amounts
from trainops.runners.kubernetes.storage_size import Size


def test_with_no_rule_the_storage_pod_has_its_usual_size():
    assert Size().resources() == {
        "requests": {"cpu": "10m", "memory": "64Mi"},
        "limits": {"cpu": "1", "memory": "1Gi"},
    }


def test_any_limit_range_is_kept_whatever_a_quota_leaves():
    rules = ((1, 50, 1500), (5, 300, 2000), (1000, 1100, 4000, 200_000), (0, 30, 700, 9000))
    for least, most, ratio, left in product(*rules):
        if least > most:
            continue
        size = Size({"cpu": least}, {"cpu": most}, {"cpu": ratio})
        resources = size.within({"cpu": left, "limits.cpu": left}).resources()
        request, limit = (amounts(resources[key])["cpu"] for key in ("requests", "limits"))
        assert least <= request <= limit <= most
        assert limit / request * 1000 <= ratio
        assert limit <= max(left, least, 10)
