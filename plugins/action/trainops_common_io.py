"""Give one interpreter the common_io wheel that fits it, with the packages that it lacks."""

from typing import Any

from trainops.images.wheels import requirements_of
from trainops.provision.common_io import packages_for
from trainops.provision.common_io_interpreter import Interpreter
from trainops.provision.common_io_wheels import choose
from trainops.provision.plugin import Action, changed

# Ours loads pyodps and Arrow only when a table is opened, so its bare import proves too little.
PROOFS = {"vendor": ["common_io"], "trainops": ["common_io", "common_io.remote", "pyarrow"]}


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        cluster, name = self.cluster, self.args["interpreter"]
        common = {"interpreter": name, "proof": PROOFS[cluster.settings.trainops_common_io]}
        result = self.module("trainops_common_io", **common)
        interpreter = Interpreter.of(f"{name} on {self.args['host']}", result)
        wheel = choose(cluster, interpreter.python, interpreter.where)
        if interpreter.has(wheel):
            return {}

        file = wheel.obtain(cluster)
        interpreter.refuse_conflicts(requirements_of(file))
        packages = packages_for(cluster, wheel, interpreter.python)
        if not self.is_check_mode:
            sent = {"wheel": self.send(file), "packages": self.send(packages)}
            self.module("trainops_common_io", sha256=wheel.sha256, **sent, **common)
        before = interpreter.installed.get("wheel")
        change = f"replace {before} with" if before else "install"
        return changed([f"{name}: {change} {wheel.name}"])
