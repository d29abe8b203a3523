"""Extract proposals from documents, and answer questions from memory. See docs/documents.md."""
