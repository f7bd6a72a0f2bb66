"""Every page, chart and table: HTML, Markdown, LaTeX, CSV and JUnit."""
