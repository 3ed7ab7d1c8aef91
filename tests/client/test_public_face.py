"""What `help()` shows of the clients, and that the typed results are what they really give."""

import inspect
import typing

import msgspec
import pytest

from streamnb import Answer, Answers, AsyncClient, Client, NaiveBayes
from streamnb.client import reports
from tests.rows import mixed_rows, split
from tests.servers import eventually

PUBLIC_CLASSES = [Client, AsyncClient, Answer, Answers]
METHODS = [
    pytest.param(getattr(owner, name), id=f"{owner.__name__}.{name}")
    for owner in PUBLIC_CLASSES
    for name in vars(owner)
    if not name.startswith("_") and inspect.isroutine(getattr(owner, name))
]
OPERATIONS = [name for name, method in vars(Client).items() if hasattr(method, "__wrapped__")]


def section(docstring, title):
    _, _, rest = docstring.partition(f"\n{title}\n{'-' * len(title)}\n")
    return rest.split("\n\n")[0]


def documented_parameters(docstring):
    lines = section(docstring, "Parameters").splitlines()
    headings = [line for line in lines if not line.startswith(" ")]
    return [name.lstrip("*") for heading in headings for name in heading.split(", ")]


@pytest.mark.parametrize("method", METHODS)
def test_a_method_documents_its_true_parameters_and_its_result(method):
    signature = inspect.signature(method)
    docstring = inspect.getdoc(method)
    parameters = [name for name in signature.parameters if name != "self"]
    assert documented_parameters(docstring) == parameters
    has_result = signature.return_annotation is not None
    assert bool(section(docstring, "Returns")) == has_result
    if method.__name__ != "perform":  # That one takes an operation.
        assert "Conversation" not in str(signature)
        assert "Generator" not in str(signature)


@pytest.mark.parametrize("name", OPERATIONS)
def test_both_clients_show_the_same_method(name):
    blocking = getattr(Client, name)
    awaitable = getattr(AsyncClient, name)
    assert inspect.signature(blocking) == inspect.signature(awaitable)
    assert not inspect.iscoroutinefunction(blocking)
    assert inspect.iscoroutinefunction(awaitable)


def test_a_methods_type_hints_are_those_of_its_signature():
    assert inspect.signature(Client.predict).return_annotation is Answer
    hints = typing.get_type_hints(Client.snapshot, localns={"NaiveBayes": NaiveBayes})
    assert hints == {"id": str | None, "return": NaiveBayes}


@pytest.mark.parametrize("owner", PUBLIC_CLASSES)
def test_a_class_has_an_example_for_doctest_to_run(owner):
    assert ">>>" in owner.__doc__


def assert_is_a(kind, value):
    """msgspec refuses a missing key or a wrong type, and drops a key that is not declared."""
    assert value
    assert msgspec.convert(value, kind) == value


def test_the_status_of_a_model_that_does_not_exist_has_the_declared_keys(url, connect):
    assert_is_a(reports.Status, connect(url).status())


def test_results_have_the_declared_keys_and_types(client):
    X, y = split(mixed_rows(200))
    client.configure({"costs": {"yes": {"no": 5}}})
    client.learn_many(X, ["yes" if label == y[0] else "no" for label in y])
    position = client.learn({"x": 1e200}, "no")
    answer = client.predict(X[0], id="first", after=position, explain=True)
    client.wait(client.label("first", "yes"))
    assert_is_a(reports.ExplanationReport, answer.explanation)
    assert_is_a(reports.RememberedPrediction, client.lookup("first"))

    status = client.status()
    assert_is_a(reports.Status, status)
    assert_is_a(reports.Inputs, status["inputs"])
    assert_is_a(reports.CheckpointReport, status["checkpoint"])
    assert_is_a(reports.MetricsByPeriod, status["metrics"])
    assert_is_a(reports.Thresholds, status["metrics"]["overall"]["thresholds"])

    client.reset()
    eventually(lambda: client.snapshots() and client.dead_letters())
    assert_is_a(list[reports.SnapshotReport], client.snapshots())
    assert_is_a(list[reports.DeadLetter], client.dead_letters())
