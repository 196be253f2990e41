"""A report as text, JSON, Markdown, JUnit XML and HTML."""
