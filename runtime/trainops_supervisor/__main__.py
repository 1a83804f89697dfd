"""python -m trainops_supervisor RUN_DIR LAUNCH REPLICA"""

import argparse
import signal
import sys

from trainops_supervisor import folder, state, tree
from trainops_supervisor.member import Evicted, Member

PLAN_FORMATS = (1, 2)
NOT_SUCCEEDED = 3
EVICTED = 128 + signal.SIGTERM


def supervise(launch: folder.Launch, name: str) -> int:
    plan = state.read(launch.plan, state.PLAN)
    if plan is None or plan["format"] not in PLAN_FORMATS:
        sys.exit("{} is missing, damaged or newer than this supervisor".format(launch.plan))
    tree.adopt_orphans()
    member = Member(launch, plan, name)
    if name != plan["replicas"][0]["name"]:
        return 0 if member.follow() else NOT_SUCCEEDED
    # Only here, since a host may start many members at once, and the judge is slow to load.
    from trainops_supervisor.announcement import announce
    from trainops_supervisor.lead import Lead

    given = state.read(launch.verdict, state.VERDICT)
    verdict = given or Lead(member).run()
    announce(member, verdict, is_takeover=given is not None)
    return 0 if verdict["state"] == "succeeded" else NOT_SUCCEEDED


def main() -> int:
    parser = argparse.ArgumentParser(prog="trainops_supervisor")
    parser.add_argument("run_dir")
    parser.add_argument("launch", type=int)
    parser.add_argument("replica")
    parser.add_argument("--plan", help="a plan to copy into the launch's folder, if it has none")
    arguments = parser.parse_args()
    launch = folder.Launch(arguments.run_dir, arguments.launch)
    if arguments.plan and state.read(launch.plan, state.PLAN) is None:
        plan = folder.read(arguments.plan) or {}
        folder.retry_on_full_disk(lambda: folder.write(launch.plan, plan))
    try:
        return supervise(launch, arguments.replica)
    except Evicted:
        return EVICTED
    finally:
        tree.kill_all(tree.descendants)


if __name__ == "__main__":
    sys.exit(main())
