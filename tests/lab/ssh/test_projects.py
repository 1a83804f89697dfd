from tests.lab import states
from tests.lab.projects import words_before_and_after_an_edit
from tests.lab.runs import ON_HOSTS


def test_a_project_works_on_a_host_and_an_edit_reaches_the_next_run(lab):
    said = words_before_and_after_an_edit(states.reach(lab, states.NPU), *ON_HOSTS)
    assert list(said) == ["git first 2", "git edited 2"]
