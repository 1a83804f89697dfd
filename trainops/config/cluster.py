"""An environment's cluster: which host does what, and which images it is made of."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trainops import paths
from trainops.config.environment import Environment
from trainops.config.pool import Pool
from trainops.config.values import is_on

CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd")
EVERY_NODE = ("kube-proxy", "coredns", "pause")
POD_USER = 65534
"""Under trainops_non_root. It is `nobody`, which root also is to an NFS server with root_squash."""


@dataclass(frozen=True)
class Image:
    name: str
    reference: str | None
    """What hosts call it. None for an archive of the user's own, which keeps the name inside it."""
    source: str | Path
    """A registry reference, or an archive."""


class Cluster:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.settings = environment.settings
        self.retired = environment.inventory.groups.get("retired", [])
        members = environment.inventory.members
        self.control_plane = members("control_plane")
        self.workers = members("workers")
        self.header = members("header")
        self.registry = members("registry")
        self.nodes = members("control_plane", "workers")
        self.npu = members("npu")
        prepared = Pool(environment).prepared
        self.gpu = [host for host in members("gpu") if host in prepared]
        self.trainers = list(dict.fromkeys(members("trainers", "npu") + self.gpu))
        """The hosts that the `hosts` runner can use, with cards or without."""
        self.monitoring = members("trainops_monitoring")
        """The hosts that run Prometheus. Many inventories have a `monitoring` of their own."""
        roles = (self.nodes, self.header, self.registry, self.trainers, self.monitoring)
        self.hosts = list(dict.fromkeys(host for hosts in roles for host in hosts))

    @cached_property
    def with_exporter(self) -> list[str]:
        """On a monitoring host it also passes the alerts on, so that one always has it."""
        return [
            h for h in self.hosts if h in self.monitoring or self._has(h, "monitoring_exporter")
        ]

    @cached_property
    def with_node_exporter(self) -> list[str]:
        """The hosts that get node-exporter, unless they have one."""
        return [host for host in self.hosts if self._has(host, "monitoring_node_exporter")]

    @cached_property
    def monitored(self) -> list[str]:
        """The hosts on which the role monitoring has something to do."""
        return list(dict.fromkeys(self.with_exporter + self.with_node_exporter))

    def _has(self, host: str, switch: str) -> bool:
        found = self.environment.inventory.resolve(host, [switch]).data
        return is_on(found.get(switch, bool(self.monitoring)))

    @property
    def is_existing(self) -> bool:
        """Whether it is somebody else's cluster, which kubeadm and `reset` never touch."""
        return bool(self.settings.trainops_kube_context)

    @property
    def exists(self) -> bool:
        return self.is_existing or bool(self.control_plane)

    @property
    def kubeconfig(self) -> Path | None:
        """The kubeconfig's path, or None for kubectl's default: KUBECONFIG or ~/.kube/config."""
        if self.settings.trainops_kubeconfig:
            return self.environment.path(self.settings.trainops_kubeconfig)
        return None if self.is_existing else paths.home() / self.environment.name / "kubeconfig"

    @property
    def registry_host(self) -> str:
        return self.settings.trainops_registry.partition("/")[0]

    @property
    def registry_port(self) -> int:
        port = self.registry_host.rpartition(":")[2]
        return int(port) if port.isdigit() else 443

    @property
    def fixed(self) -> dict[str, str]:
        """What cannot be changed once the cluster exists."""
        settings = self.settings
        endpoint = settings.trainops_control_plane_endpoint
        return {
            "version": settings.trainops_kubernetes_version,
            "endpoint": endpoint if ":" in endpoint or not endpoint else f"{endpoint}:6443",
            "pod_cidr": str(settings.trainops_pod_cidr),
            "service_cidr": str(settings.trainops_service_cidr),
        }

    @property
    def may_wait_for_room(self) -> bool:
        return self.settings.trainops_autoscaled or bool(self.settings.trainops_queue)

    @property
    def gpu_runtime_class(self) -> str:
        """The stated one, or else gpu.yml's if that runs the device plugin here."""
        nodes = (self.environment.inventory.raw(host) for host in self.gpu if host in self.nodes)
        has_plugin = any(variables.get("gpu_device_plugin") for variables in nodes)
        return self.settings.trainops_gpu_runtime_class or ("nvidia" if has_plugin else "")

    @property
    def probe_image(self) -> str:
        settings = self.settings
        return settings.trainops_probe_image or f"{settings.trainops_registry}/busybox:stable"

    def address_of(self, host: str) -> str:
        return self.environment.inventory.variable(host, "ansible_host") or host

    @cached_property
    def images(self) -> Mapping[str, Image]:
        """Kubernetes' own images, if we install it, and others that the inventory names."""
        settings = self.settings
        repository = settings.trainops_kubernetes_image_repository.rstrip("/")
        tags = {
            "etcd": settings.trainops_etcd_tag,
            "coredns": settings.trainops_coredns_tag,
            "pause": settings.trainops_pause_tag,
        }
        references: dict[str, str] = {}
        for name in (*CONTROL_PLANE, *EVERY_NODE) if self.control_plane else ():
            # As in kubeadm: only Kubernetes' own registry keeps CoreDNS in a folder.
            folder = "coredns/" if (name, repository) == ("coredns", "registry.k8s.io") else ""
            tag = tags.get(name, f"v{settings.trainops_kubernetes_version}")
            references[name] = f"{repository}/{folder}{name}:{tag}"
        images = {}
        for name, source in (references | settings.trainops_images).items():
            if source.endswith((".tar", ".tar.gz", ".tgz")):
                images[name] = Image(name, references.get(name), self.environment.path(source))
            else:
                images[name] = Image(name, references.get(name, source), source)
        return images

    def images_on(self, host: str) -> list[str]:
        if host not in self.nodes:
            return []
        return [n for n in self.images if host in self.control_plane or n not in CONTROL_PLANE]
