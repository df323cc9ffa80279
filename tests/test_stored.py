import io
import pickle

import pytest
from numpy.testing import assert_allclose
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


def test_a_later_format_is_refused():
    model = skot.OTDomainAdapter()
    with pytest.raises(ValueError, match="Upgrade skot"):
        model.__setstate__(model.__getstate__() | {"_format": FORMAT + 1})


def test_an_estimator_from_a_gpu_opens_without_one():
    model = skot.OTKNeighborsClassifier(1, support="line", reg=1).fit([[1, 0], [0, 1]], [0, 1])
    state = model.__getstate__()
    state["_fitted"]["parameters"] = state["_fitted"]["parameters"] | {"device": "cuda:99"}
    with pytest.warns(UserWarning, match="run on the processor"):
        model.__setstate__(state)
    assert model.predict([[0, 2]]) == 1
