"""The hosts on which the `hosts` runner trains."""

from trainops.config.environment import Environment

OTHER_ROLES = ("header", "registry", "trainops_monitoring", "retired")
GPU_SUPPLIES = ("gpu_packages", "gpu_device_plugin")


class Pool:
    """The groups `npu`, `trainers` and `gpu`. Without them, every host that has no other role."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        inventory = environment.inventory
        self.npu = inventory.members("npu")
        self.gpu = inventory.members("gpu")
        self.has_gpu_supplies = any(inventory.raw(h).keys() & GPU_SUPPLIES for h in self.gpu)
        self.prepared = inventory.members("npu", "trainers")
        """The hosts that playbooks set up."""
        # Many inventories have a group `gpu` of their own, so its name alone changes no host.
        is_over_ssh = environment.settings.trainops_runner != "kubernetes"
        if self.has_gpu_supplies or (self.prepared and is_over_ssh):
            self.prepared = inventory.members("npu", "trainers", "gpu")
        others = {host for group in OTHER_ROLES for host in inventory.groups.get(group, [])}
        self.hosts = (
            self.prepared or [h for h in inventory.hosts if h not in others] or ["localhost"]
        )

    @property
    def is_this_machine(self) -> bool:
        inventory, host = self.environment.inventory, self.hosts[0]
        if len(self.hosts) > 1:
            return False
        usual = "local" if host == "localhost" else "ssh"
        own = inventory.raw(host) if host in inventory.hosts else {}
        return bool(own.get("ansible_connection", usual) == "local")

    def address_of(self, host: str) -> str:
        return self.environment.inventory.variable(host, "ansible_host") or host
