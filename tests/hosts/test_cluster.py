import secrets
import time

import pytest

DNS_START_SECONDS = 30
"""CoreDNS starts only when a node is Ready, which is when `bootstrap` returns."""


def test_every_node_is_ready(cluster, kubectl):
    if not cluster.nodes:
        pytest.skip("the nodes are not ours")
    ready = {
        node["metadata"]["name"]
        for node in kubectl.items("nodes")
        if any((c["type"], c["status"]) == ("Ready", "True") for c in node["status"]["conditions"])
    }
    others = [name for name in cluster.nodes if name.lower() not in ready]
    assert not others, f"not Ready: {', '.join(others)}"


def test_pods_pull_from_the_registry(cluster, kubectl, probes):
    for probe in probes:
        (status,) = kubectl.get("pod", probe.name)["status"]["containerStatuses"]
        assert "sha256:" in status["imageID"], f"{probe.node} has not pulled {cluster.probe_image}"


def test_pods_reach_each_other_across_nodes(probes):
    for here, there in zip(probes, probes[1:] + probes[:1], strict=True):
        said = here.run("timeout", "5", "wget", "-qO-", f"http://{there.address}:8080/name")
        assert said == there.name, f"a pod on {here.node} cannot reach one on {there.node}: {said}"


def test_pods_resolve_names(probes):
    deadline = time.monotonic() + DNS_START_SECONDS
    for probe in probes:
        # The cluster's own domain is the first that is searched, after the namespace's name.
        domain = probe.run("awk", "/^search/ { print $2 }", "/etc/resolv.conf").partition(".")[2]
        query = ("nslookup", "-type=a", "-timeout=5", f"kubernetes.default.{domain}")
        while "Name:" not in (said := probe.run(*query)):
            assert time.monotonic() < deadline, f"DNS does not answer a pod on {probe.node}: {said}"
            time.sleep(1)


def test_a_write_on_shared_storage_is_seen_from_other_nodes(probes):
    token = secrets.token_hex()
    path = f"/shared/runs/.{probes[0].name}"
    try:
        said = probes[0].run("sh", "-c", 'mkdir -p /shared/runs && echo "$0" >"$1"', token, path)
        assert not said, f"a pod on {probes[0].node} cannot write to shared storage: {said}"
        for probe in probes:
            # Opening a folder makes an NFS client ask the server what is in it.
            said = probe.run("sh", "-c", ': </shared && : </shared/runs && cat "$0"', path)
            assert said == token, f"{probe.node} does not see what {probes[0].node} wrote: {said}"
    finally:
        probes[0].run("rm", "-f", path)
