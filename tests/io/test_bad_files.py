import json
import os
from copy import deepcopy
from io import BytesIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import sklearn
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import jointfit
from jointfit.stages import Learner, Linear


@pytest.fixture
def path(models, tmp_path):
    jointfit.save(models.fitted("rbf-logistic"), tmp_path / "m.jointfit")
    return tmp_path / "m.jointfit"


def rewrite(path, members, compression=ZIP_DEFLATED):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | members
    with ZipFile(path, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def edit(path, change):
    with ZipFile(path) as archive:
        manifest = json.loads(archive.read("model.json"))
    change(manifest)
    rewrite(path, {"model.json": json.dumps(manifest)})


def refusal(path, **options):
    with pytest.raises(ValueError, match=r"m\.jointfit: ") as error:
        jointfit.load(path, **options)
    return str(error.value)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert "truncated" in refusal(path)


def test_a_flipped_bit_never_changes_the_predictions_unnoticed(models, tmp_path):
    model, path = models.fitted("l1"), tmp_path / "m.jointfit"
    jointfit.save(model, path)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 13):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        try:
            loaded = jointfit.load(path)
        except ValueError:
            refused += 1
        else:
            assert (loaded.predict(models.X) == model.predict(models.X)).all()
    assert refused > len(whole) / 26


@pytest.mark.parametrize(
    "change",
    [
        lambda manifest: manifest.update(format=2),
        lambda manifest: manifest["model"].update(type="os.system"),
        lambda manifest: manifest["model"]["fields"].update(__class__=1),
        lambda manifest: manifest["model"]["parameters"].update(novelty=1),
    ],
)
def test_a_file_from_a_newer_release_names_that_release(path, change):
    edit(path, lambda manifest: (change(manifest), manifest.update(jointfit="9.1")))
    assert "newer" in refusal(path)
    assert "Upgrade jointfit to 9.1" in refusal(path)


def test_a_parameter_that_a_file_lacks_takes_its_default(path):
    edit(path, lambda manifest: manifest["model"]["parameters"].pop("max_iter"))
    assert jointfit.load(path).max_iter == jointfit.JointClassifier().max_iter


def test_the_size_limit_counts_what_the_archives_unpack_to(path):
    assert jointfit.load(path, max_bytes=2_000_000).n_iter_
    bomb = BytesIO()
    with ZipFile(bomb, "w", ZIP_DEFLATED) as inner:
        inner.writestr("1.npy", bytes(3_000_000))
    rewrite(path, {"foreign.skops": bomb.getvalue()})
    assert "size limit of 2,000,000" in refusal(path, max_bytes=2_000_000)
    rewrite(path, {"arrays/0.npy": bytes(5_000_000)})
    assert "size limit of 4,000,000" in refusal(path, max_bytes=4_000_000)
    rewrite(path, {}, ZIP_BZIP2)
    assert "compression" in refusal(path)


def test_a_pickled_array_is_not_unpickled(path):
    np.save(member := BytesIO(), np.array([os.getcwd], object))
    rewrite(path, {"arrays/0.npy": member.getvalue()})
    assert "allow_pickle" in refusal(path)


def test_untrusted_types_are_named_and_load_once_trusted(models, path):
    model = make_pipeline(FunctionTransformer(np.nan_to_num), Linear()).fit(models.X, models.codes)
    jointfit.save(model, path)
    assert "trusted=['numpy.nan_to_num']" in refusal(path)
    for trusted in ["numpy.nan_to_num"], [np.nan_to_num], "numpy.nan_to_num":
        assert (jointfit.load(path, trusted).predict(models.X) == model.predict(models.X)).all()
    with pytest.raises(TypeError, match="must list"):
        jointfit.load(path, trusted=True)


def test_a_users_stage_must_be_trusted_and_must_be_a_stage(models, path):
    jointfit.save(models.fitted("custom"), path)
    assert "trusted=['users_code.Sines']" in refusal(path)
    edit(path, lambda file: file["model"]["parameters"]["steps"][0].update(type="Linear"))
    assert "no Linear" in refusal(path, trusted=models.TRUSTED)


@pytest.mark.parametrize(
    ("field", "value"), [("left_child", 0), ("right_child", 99), ("feature", 5)]
)
def test_a_tree_with_an_index_out_of_bounds_is_not_trusted(models, path, field, value):
    model = Learner(DecisionTreeRegressor(max_depth=2)).fit(models.X, models.codes)
    tree = model.estimators_[0].tree_
    state = deepcopy(tree.__getstate__())
    state["nodes"][field][0] = value
    tree.__setstate__(state)
    jointfit.save(model, path)
    assert "sklearn.tree._tree.Tree" in refusal(path)


def test_another_scikit_learn_is_named_in_a_warning_or_in_the_failure(path):
    edit(path, lambda manifest: manifest["libraries"].update(sklearn="0.3.1"))
    with pytest.warns(InconsistentVersionWarning, match=rf"0\.3\.1.*{sklearn.__version__}"):
        jointfit.load(path)
    with ZipFile(inner := BytesIO(), "w") as archive:
        archive.writestr("schema.json", "{}")
    rewrite(path, {"foreign.skops": inner.getvalue()})
    assert "scikit-learn==0.3.1" in refusal(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(models, path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        jointfit.save(Linear(), path)
    model = make_pipeline(FunctionTransformer(lambda X: X), Linear()).fit(models.X, models.codes)
    with pytest.raises(TypeError, match="lambda"):
        jointfit.save(model, path)

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        jointfit.save(models.fitted("l1"), path)
    assert path.read_bytes() == before
    assert [*path.parent.iterdir()] == [path]


def test_saving_keeps_a_link_and_the_permissions(models, path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    jointfit.save(models.fitted("l1"), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert jointfit.load(path).gauge == jointfit.gauges.L1()
