"""`invoke deploy`, as a task."""

from typing import Any

from trainops.operations.deploy import Options, deployment_of
from trainops.operations.target import target_in
from trainops.progress import Progress
from trainops.provision.plugin import Action


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        target = target_in(self.cluster.environment, self.args["set"], self.args["param"])
        with deployment_of(target, Progress(), Options(name=self.args.get("name"))) as deployment:
            if self.is_check_mode:
                deployment.check()
                return {"changed": True, "run": None}
            existing = deployment.existing()
            record = deployment.finish(existing or deployment.launch())
        outcome = {"failed": record.state != "succeeded", "msg": record.reason or record.state}
        return {"changed": existing is None, "run": record.as_json(), **outcome}
