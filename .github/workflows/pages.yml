# Publishes the book. In the repository's settings, set Pages' source to "GitHub Actions".
name: Book
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
concurrency: pages
jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: make book TORCH_INDEX=https://download.pytorch.org/whl/cpu
        env:
          REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html
      - uses: actions/upload-artifact@v7
        with:
          name: notebooks
          path: _build/html/_sources/generated/*.ipynb
  # Colab opens a notebook only from a repository, so the built ones get a branch of their own.
  notebooks:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - run: git switch --orphan built-notebooks
      - uses: actions/download-artifact@v7
        with:
          name: notebooks
      - run: |
          git add ./*.ipynb
          git -c user.name=energy-tta -c user.email= commit -m "Build the notebooks of $GITHUB_SHA"
          git push --force origin built-notebooks
  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
