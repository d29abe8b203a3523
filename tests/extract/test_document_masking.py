from pathlib import Path


def test_document_secret_is_not_sent_to_model_or_logged(owner, server, extractor):
    quote = "Ada Quill (password: ••••••••••) works for Initech."
    text = "Notes.\n\n" + quote.replace("•" * 10, "Xk29fLq07v")
    items = extractor("a.md", (quote, "Ada Quill", "works-for", "Initech"), text=text)
    assert {item.action for item in items.values()} == {"create"}
    [edge] = owner.subgraph("Ada Quill").edges
    assert text[slice(*edge.quotes[0].span)] == text.removeprefix("Notes.\n\n")
    owner.export("export")
    assert "Xk29fLq07v" not in str(server.requests) + Path("export/entries.jsonl").read_text()
