import pytest

from wsal_jax._host.atomic import replacing


def test_a_new_file_gets_the_rights_of_any_file_in_its_folder(tmp_path):
    (tmp_path / "plain").touch()
    with replacing(tmp_path / "table.csv.gz") as draft:
        assert (draft.parent, draft.suffixes[-2:]) == (tmp_path.resolve(), [".csv", ".gz"])
        draft.write_text("new")
    assert (tmp_path / "table.csv.gz").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("rights", [0o600, 0o664])
def test_a_replaced_file_keeps_its_rights_and_its_draft_has_no_more(tmp_path, rights):
    (target := tmp_path / "table.csv").touch()
    target.chmod(rights)
    before = target.stat().st_mode
    with replacing(target) as draft:
        assert not draft.stat().st_mode & ~before
        draft.write_text("new")
    assert (target.stat().st_mode, target.read_text()) == (before, "new")
    assert list(tmp_path.iterdir()) == [target]
