"""The pages of the site that have no file here: the README, the changelog and the API reference."""

import re
from pathlib import Path

from mkdocs.structure.files import File

import wsal_jax

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")
REFERENCE = {
    "wsal_jax": [  # the other top-level names are on their own package's page
        f"wsal_jax.{home}.{name}"
        for name, home in sorted(wsal_jax._HOMES.items())
        if home.partition(".")[0] not in wsal_jax._MODULES
    ],
    **{name: [f"wsal_jax.{name}"] for name in wsal_jax._MODULES},
    "reference_torch": ["reference_torch"],
}


def on_config(config):
    """The navigation follows the README's table of pages. Pages that it lacks come after."""
    rows = re.findall(
        r"^\| ([^|\[]+) \| (\[.*\.md\).*) \|$", README.partition("## Manual")[2], re.M
    )
    topics = {topic: re.findall(r"\]\(([\w/-]+\.md)\)", links) for topic, links in rows}
    listed = {page for pages in topics.values() for page in pages}
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in (ROOT / "docs").rglob("*.md")}
    topics["More"] = sorted((pages | {"CHANGELOG.md"}) - listed)
    topics["API"] = [{name: f"api/{name}.md"} for name in REFERENCE]
    config.nav = [{"Home": "index.md"}, *({name: some} for name, some in topics.items() if some)]


def on_files(files, config):
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](")
    generated = {"index.md": README, "CHANGELOG.md": changelog}
    for name, objects in REFERENCE.items():
        generated[f"api/{name}.md"] = "\n\n".join(f"::: {path}" for path in objects)
    for path, text in generated.items():
        files.append(File.generated(config, path, content=text))


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "api.md":
        markdown += "".join(f"\n- [`{name}`](api/{name}.md)" for name in REFERENCE)
    return markdown.replace("../CHANGELOG.md", "CHANGELOG.md").replace("../README.md", "index.md")
