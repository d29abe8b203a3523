import os
from pathlib import Path

from attestory.extract.models import Model
from tests.conftest import require_dependency

URL = os.environ.get("TEST_MODEL_URL")


def test_local_model_extracts_document_and_cites_answer(bank, owner, run):
    require_dependency(URL, "the local model that .ci/services/model.sh starts")
    model = "--model", "openai:smollm2", "--base-url", URL, "--timeout", 600
    sentence = "Tomas Brandt works for Norvik Shipping."
    Path("note.md").write_text(sentence)
    [result] = owner.extract(
        "note.md", Model("openai:smollm2", URL, timeout=600), apply=True, review=True
    )
    assert result.state == "read", result
    question = "Who employs Tomas Brandt?"
    assert run("ask", question, *model, "--json").objects[0]["supported"] is False
    holds = run("queue", "--json").get_column("id")
    run("approve", *holds, "--reason", "read the note", "--key", bank.get_key("h-sam").path)
    [answer] = run("ask", question, *model, "--json").objects
    assert answer["supported"], answer
    [edge] = answer["statements"][0]["citations"]
    assert (edge["subject"], edge["object"]) == ("Tomas Brandt", "Norvik Shipping")
    assert (edge["quotes"][0]["quote"], edge["integrity"]) == (sentence, "verified")
