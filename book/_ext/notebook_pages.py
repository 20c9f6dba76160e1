"""A Sphinx extension: launch links on notebooks, and a notice on those whose data is missing."""

import json
import os

NOTICE_TEMPLATE = """```{{warning}}
This page was not run, because the weights or photographs that it needs could not be had when the
book was built. It shows the code without its results. [This lesson]({lesson}.ipynb) has recorded
results on real photographs, and [the manual](../book/data.md) says how to get the files.
```"""
LAUNCH_LINKS_TEMPLATE = """Run this page on
[Binder](https://mybinder.org/v2/gh/{repository}/HEAD?labpath={page}.ipynb)
or on [Colab](https://colab.research.google.com/github/{repository}/blob/main/{page}.ipynb).
On Colab, first run `%pip install "drise-lit[book] @ git+https://github.com/{repository}"`.
"""


def add_missing_data_notice(app, page_name: str, source: list[str]) -> None:
    """Turn off the execution of a page whose data is unavailable, and add a notice that says so."""
    page = app.notebook_pages.get(page_name)
    if page is None or not page.unavailable_reason:
        return
    notebook = json.loads(source[0])
    metadata = notebook["metadata"]
    metadata["mystnb"] = {"execution_mode": "off"}
    notice = NOTICE_TEMPLATE.format(lesson=metadata["drise_lit"]["lesson"])
    source[0] = insert_below_title(json.dumps(notebook), notice)


def add_launch_links(app, page_name: str, source: list[str]) -> None:
    """Link each notebook to Binder and Colab, if `DRISE_LIT_REPOSITORY` is set to `owner/name`."""
    repository = os.environ.get("DRISE_LIT_REPOSITORY")
    if repository and page_name.startswith("notebooks/"):
        links = LAUNCH_LINKS_TEMPLATE.format(repository=repository, page=page_name)
        source[0] = insert_below_title(source[0], links)


def insert_below_title(notebook_json: str, markdown: str) -> str:
    """Return the notebook's JSON, with `markdown` after the first line of its first cell."""
    notebook = json.loads(notebook_json)
    first_cell = notebook["cells"][0]
    title, _, introduction = "".join(first_cell["source"]).partition("\n")
    first_cell["source"] = f"{title}\n\n{markdown}\n{introduction}"
    return json.dumps(notebook)


def remove_thebe_scripts(app, page_name: str, template_name: str, context: dict, doctree) -> None:
    """Remove an unused script. Jupyter Book adds it twice, which is an error in the browser."""
    scripts = context["script_files"]
    scripts[:] = [
        script
        for script in scripts
        if "thebe" not in f"{script.filename}{script.attributes}".lower()
    ]


def print_skipped_pages(app, error: Exception | None) -> None:
    """Print each page that was not executed, and the reason."""
    for name, page in app.notebook_pages.items():
        if page.unavailable_reason:
            print(f"Rendered without running: {name}\n  {page.unavailable_reason}", flush=True)


def setup(app):
    """Register the extension with Sphinx."""
    app.setup_extension("book._ext.notebook_cache")  # which sets `app.notebook_pages`
    app.connect("source-read", add_missing_data_notice)
    app.connect("source-read", add_launch_links)
    app.connect("html-page-context", remove_thebe_scripts, priority=900)
    app.connect("build-finished", print_skipped_pages)
