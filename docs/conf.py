import skot

project, version, copyright = "skot", skot.__version__, "2027, the skot developers"
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
default_role = "literal"
autodoc_typehints = "none"
numpydoc_show_class_members = False
myst_heading_anchors = 3
html_theme = "pydata_sphinx_theme"
html_title = "skot"
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "within_subsection_order": "FileNameSortKey",
    "write_computation_times": False,
    "download_all_examples": False,
    "abort_on_example_error": True,
}
