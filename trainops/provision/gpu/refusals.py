"""Compare an NVIDIA host with the inventory, and refuse what cannot work or is not allowed."""

from collections.abc import Iterator
from dataclasses import replace

from trainops.compatibility.rules import of_machine
from trainops.compatibility.stack import Machine
from trainops.compatibility.table import Table
from trainops.errors import Finding, InputError, raise_on_errors
from trainops.provision import cards
from trainops.provision.gpu import catalog
from trainops.provision.gpu.plan import GpuPlan
from trainops.provision.gpu.settings import GpuSettings
from trainops.provision.gpu.state import CARDS, PERSISTENCE, State
from trainops.provision.platforms import Platform

KEEP_IT = "To keep it, list no driver in gpu_packages."


def make_plan(settings: GpuSettings, state: State, platform: Platform, table: Table) -> GpuPlan:
    listed = catalog.recognise(settings.gpu_packages, state.host)
    chosen = catalog.choose(listed, platform.family, platform.architecture, state.host)
    plan = GpuPlan(settings, state, platform, chosen)
    if not state.devices(CARDS) and not state.running_driver:
        remedy = "Check that the cards are seated, or take the host out of the group gpu."
        raise InputError.at(state.host, "has no NVIDIA card on its PCI bus", remedy)
    checks = (_driver(plan), _cards(plan, table), _modules(plan), _fabric(plan), _extras(plan))
    warnings = raise_on_errors(finding for check in checks for finding in check)
    raise_on_errors(_check_allowed(plan))
    return replace(plan, warnings=warnings)


def _check_allowed(plan: GpuPlan) -> Iterator[Finding]:
    settings, state = plan.settings, plan.state
    if plan.upgrades and not settings.gpu_allow_upgrade:
        yield cards.unallowed_upgrade(
            state.host, "gpu_packages", plan.upgrades, "gpu_allow_upgrade"
        )
    will_reboot = plan.will_reboot and settings.gpu_allow_reboot
    if (plan.upgrades or will_reboot) and state.busy_cards:
        yield cards.in_use(state.host, state.busy_cards)


def _driver(plan: GpuPlan) -> Iterator[Finding]:
    state, listed = plan.state, plan.listed_driver
    if not (plan.manages_driver or plan.has_other_driver):
        yield Finding(state.host, "has no driver", "List its packages in gpu_packages.")
    if not (plan.has_other_driver and listed):
        return
    if state.has_run_file:
        origin, removal = "from a .run file", "`nvidia-uninstall`"
    else:
        names = sorted(catalog.driver_versions(state.packages))
        origin = f"({names[0]}) that trainops did not install" if names else "from no package"
        removal = "the tool that installed it"
    has = " ".join(filter(None, ("has a driver", state.driver, origin)))
    if listed == state.driver:
        yield Finding(state.host, f"{has}, which is left as it is", KEEP_IT, "warning")
    else:
        remedy = f"Remove it with {removal} and reboot. {KEEP_IT}"
        yield Finding(state.host, f"{has}, and gpu_packages has {listed}", remedy)


def _cards(plan: GpuPlan, table: Table) -> Iterator[Finding]:
    """Compare the cards with a driver that is about to be installed."""
    state = plan.state
    if not catalog.driver_versions(catalog.versions_of(plan.due)):
        return
    if isinstance(state.info, Finding):
        models = {(name, "") for name in state.devices(CARDS)}
    else:
        models = {(card.name, card.compute_capability or "") for card in state.info.cards}
    modules = catalog.kernel_modules(one.name for one in plan.listed)
    driver = Machine("gpu", driver=plan.listed_driver, kernel_modules=modules)
    for card, capability in sorted(models):
        for conflict in of_machine(table, replace(driver, card=card, capability=capability)):
            remedy = "docs/operate/versions.md says which drivers fit, and how to add to the table."
            yield Finding(state.host, conflict.problem, remedy, conflict.severity)


def _modules(plan: GpuPlan) -> Iterator[Finding]:
    state, settings = plan.state, plan.settings
    if not catalog.builds_modules(one.name for one in plan.due):
        return
    if not (settings.gpu_build_tools or state.raw["has_headers"]):
        problem = f"has no headers for its kernel {plan.platform.kernel} to build the driver with"
        yield Finding(state.host, problem, "Install them, or set gpu_build_tools: true.")
    if state.raw["has_secure_boot"] and not settings.gpu_modules_are_signed:
        yield Finding(
            state.host,
            "has Secure Boot on, so its kernel would refuse the modules that DKMS builds",
            "List your distribution's signed modules instead, or turn Secure Boot off. Or enrol "
            "DKMS's key with `mokutil --import`, and set gpu_modules_are_signed: true.",
        )


def _fabric(plan: GpuPlan) -> Iterator[Finding]:
    state, version = plan.state, catalog.fabric_version(plan.outcome)
    driver = plan.listed_driver if plan.manages_driver and plan.listed_driver else state.driver
    if not (plan.needs_fabric_manager and driver) or version == driver:
        return
    has = f"fabric manager {version}" if version else "no fabric manager"
    yield Finding(
        state.host,
        f"has NVSwitches and would have {has}, so CUDA would not start on driver {driver}",
        f"List nvidia-fabricmanager {driver} in gpu_packages, or set gpu_fabric_manager: false.",
        "error" if plan.manages_driver or version else "warning",
    )


def _extras(plan: GpuPlan) -> Iterator[Finding]:
    state, settings = plan.state, plan.settings
    if settings.gpu_device_plugin and not plan.has_toolkit:
        problem = "has no container toolkit, which the device plugin needs"
        yield Finding(state.host, problem, "List its four packages in gpu_packages.")
    lacks_daemon = not (plan.due or state.raw["programs"][PERSISTENCE])
    if plan.manages_driver and settings.gpu_persistence and lacks_daemon:
        remedy = "List its package in gpu_packages, or set gpu_persistence: false."
        yield Finding(state.host, f"has no {PERSISTENCE}, so jobs start slowly", remedy, "warning")
    if plan.will_reboot and not (settings.gpu_allow_reboot or state.awaiting_reboot):
        remedy = "The playbook will stop there, unless you set gpu_allow_reboot: true."
        yield Finding(state.host, "will need a reboot for its new driver", remedy, "warning")
