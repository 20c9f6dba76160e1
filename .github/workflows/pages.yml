# Publishes the book once CI has passed on main. In the repository's settings, set the source of
# Pages to "GitHub Actions".
name: Pages

on:
  workflow_run:
    workflows: [CI]
    types: [completed]
    branches: [main]

permissions:
  actions: read
  pages: write
  id-token: write

concurrency: pages

jobs:
  publish:
    # Only a push: a pull request from a fork may also have a branch called main.
    if: github.event.workflow_run.conclusion == 'success' && github.event.workflow_run.event == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v8 # the very book that CI tested
        with:
          name: book
          path: html
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: html
      - id: deploy
        uses: actions/deploy-pages@v5
