import pytest

from tests.mnist import watch_stop_and_resume


@pytest.mark.slow
def test_mnist_trains_from_s3_is_seen_live_and_goes_on_after_a_stop(cli):
    watch_stop_and_resume(cli, "local")

    assert not cli.processes()
