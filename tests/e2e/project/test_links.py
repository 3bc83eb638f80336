"""Every relative link and anchor of the manual leads somewhere, as checked out and as installed."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

import pytest
from harness import ROOT
from markdown_it import MarkdownIt


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    for token in tokens(page):
        for child in token.children or []:
            if child.type in ("link_open", "image"):
                yield child.attrs.get("href", child.attrs.get("src"))


def anchors(page):
    """As GitHub makes them of the headings."""
    seen, parsed = Counter(), tokens(page)
    for opening, heading in zip(parsed, parsed[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def pages(root):
    return [root / "README.md", *sorted((root / "docs").rglob("*.md"))]


def target(page, link):
    path = unquote(urlsplit(link).path)
    return (page.parent / path).resolve() if path else page


def broken_links(root):
    root = root.resolve()
    known = {page: set(anchors(page)) for page in pages(root)}

    def works(page, link):
        path, anchor = target(page, link), unquote(urlsplit(link).fragment)
        found = path.is_relative_to(root) and path.exists()
        return found and (not anchor or anchor in known.get(path, ()))

    return [
        f"{page.relative_to(root)}: {link}"
        for page in known
        for link in links(page)
        if not urlsplit(link).scheme and not works(page, link)
    ]


@pytest.fixture(scope="module")
def share(prefix):
    return prefix / "share"


def test_links_work_in_the_checkout():
    assert broken_links(ROOT) == []


def test_links_work_in_the_installed_copy(share):
    installed = share / "doc/hopseal"
    assert [page.relative_to(installed) for page in pages(installed)] == [
        page.relative_to(ROOT) for page in pages(ROOT)
    ]
    assert broken_links(installed) == []


def test_manual_pages_name_only_pages_that_are_installed(share):
    text = "".join(page.read_text() for page in share.glob("man/*/*")).replace(r"\-", "-")
    named = set(re.findall(r"[\w./-]*\w\.md\b", text))
    assert named
    assert [name for name in named if not (share / "doc/hopseal/docs" / name).exists()] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {target(index, link) for link in links(index)}
    assert set(pages(ROOT)) - listed == {ROOT / "README.md", index}


@pytest.mark.parametrize(
    "link", ["absent.md", "a.md#absent", "#absent", "a.md#in-a-block", "../../outside.md"]
)
def test_a_broken_link_or_anchor_is_found(tmp_path, link):
    root = tmp_path / "root"
    (root / "docs").mkdir(parents=True)
    (tmp_path / "outside.md").touch()
    (root / "README.md").write_text("[good](docs/a.md#the-cert-key)\n")
    (root / "docs/a.md").write_text(
        f"# The `cert` key\n\n```\n# In a block\n```\n\n| A |\n|---|\n| [bad]({link}) |\n"
    )
    assert broken_links(root) == [f"docs/a.md: {link}"]
