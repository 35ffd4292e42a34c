title: Test-time adaptation with energy
author: the energy-tta authors
copyright: "2026"
only_build_toc_files: true
bibtex_bibfiles: [references.bib]
execute:
  execute_notebooks: "off"  # book/_ext/run_notebooks.py does it, through papermill
  stderr_output: remove
html:
  favicon: _static/icon.svg
  home_page_in_navbar: true
sphinx:
  extra_extensions: [sphinx-mathjax-offline, sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions: {run_notebooks: book/_ext}
  config:
    myst_ref_domains: [std] # a link names a page, even if the API has an attribute of that name
    # To build from your own runs: {scale: paper, results: /path/to/results}
    notebook_parameters: {}
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    html_context: {default_mode: auto}
    autodoc_member_order: bysource
    autodoc_typehints: none
    autodoc_default_options: {members: true, exclude-members: "model_config, model_post_init"}
    autodoc_inherit_docstrings: false  # or Pydantic's would appear
    autodoc_preserve_defaults: true
    default_role: literal  # a docstring's `backticks` are code
    napoleon_use_rtype: false
    bibtex_default_style: plain
