import io
import pickle

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from stored import FOLDER, answers, fitted

import skot
from skot._stored.migrations import FORMAT


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.pkl")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_stored_estimators_give_their_answers(path):
    model, X, expected = pickle.loads(path.read_bytes())
    found = answers(model, X)
    for method, values in expected.items():
        assert_allclose(found[method], values, rtol=1e-5, atol=1e-6)


def test_pickles_name_no_private_class_and_each_has_a_fixture():
    class PublicOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("skot._")
            return super().find_class(module, name)

    for name, model, X in fitted():
        answers(model, X)  # fills what is made on first use
        PublicOnly(io.BytesIO(pickle.dumps(model))).load()
        assert (FOLDER / f"format_{FORMAT}" / f"{name}.pkl").exists()


@pytest.mark.parametrize(("found", "message"), [(FORMAT + 1, "Upgrade skot"), (3, "Fit it again")])
def test_a_later_or_unreleased_format_is_refused(found, message):
    model = skot.OTDomainAdapter()
    with pytest.raises(ValueError, match=message):
        model.__setstate__(model.__getstate__() | {"_format": found})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_earlier_estimators_have_all_parameters_and_can_be_stored_again():
    for path in FOLDER.glob("format_[14]/*.pkl"):
        model, X, expected = pickle.loads(path.read_bytes())
        assert clone(model).get_params().keys() == model.get_params().keys()
        for method, values in answers(pickle.loads(pickle.dumps(model)), X).items():
            assert_allclose(values, expected.get(method, values), rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_an_earlier_embedding_keeps_the_names_that_later_steps_know():
    model = pickle.loads((FOLDER / "format_4" / "embedding.pkl").read_bytes())[0]
    assert model.get_feature_names_out()[0] == "linearotembedding0"


def test_an_estimator_from_a_gpu_opens_without_one():
    model = skot.OTKNeighborsClassifier(1, support="line", reg=1).fit([[1, 0], [0, 1]], [0, 1])
    state = model.__getstate__()
    state["_fitted"]["parameters"] = state["_fitted"]["parameters"] | {"device": "cuda:99"}
    with pytest.warns(UserWarning, match="run on the processor"):
        model.__setstate__(state)
    assert model.predict([[0, 2]]) == 1
