"""Tasks on the lab."""

from trainops.cli.task import task
from trainops.installation import worded


@task(changes=True)
def up() -> None:
    """Start three bare hosts in containers, with a registry, S3 and tables. Needs root.

    Example: invoke lab.up
    """
    from trainops.cli.terminal import Terminal
    from trainops.lab import lifecycle

    with Terminal() as terminal:
        lifecycle.up(terminal)
    print(worded("The lab is up. Next: invoke bootstrap --env lab"))


@task(changes=True)
def down() -> None:
    """Remove the lab and all that is in it. Downloads stay cached.

    Example: invoke lab.down
    """
    from trainops.lab import lifecycle

    lifecycle.down()
    print("The lab is gone.")
