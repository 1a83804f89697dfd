from tests.lab.projects import words_before_and_after_an_edit


def test_a_project_works_in_an_image_and_an_edit_reaches_the_next_run(cluster):
    said = words_before_and_after_an_edit(cluster, "--env", "lab")
    assert list(said) == ["git first 2", "git edited 2"]
