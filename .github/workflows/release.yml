# Builds a recipe in shards, publishes each to the Hub, and tags the whole. See docs/publishing.md.
name: Release

on:
  release:
    types: [published]
  workflow_call:
    inputs:
      recipe:
        description: The recipe's path in the calling repository.
        type: string
        required: true
      repo:
        description: The dataset on the Hub, as ORG/NAME.
        type: string
        required: true
      montok:
        description: What pip installs, with the train extra.
        type: string
        required: true
      tag:
        description: The tag to create on the Hub. The default is the release's.
        type: string
      shards:
        description: The most machines to build on. The default is 25.
        type: string
      runner:
        description: The label of the machines to build on. The default is ubuntu-latest.
        type: string
    secrets:
      HF_TOKEN:
        description: A token that can write to the dataset. Without it, trusted publishing is used.

permissions: {}

# Values reach the commands through the environment alone, so none can become shell code.
env:
  RECIPE: ${{ inputs.recipe || vars.MONTOK_RECIPE }}
  REPO: ${{ inputs.repo || vars.MONTOK_REPO }}
  MONTOK: ${{ inputs.montok || '.[train]' }}
  TAG: ${{ inputs.tag || github.event.release.tag_name }}
  SHARDS: ${{ inputs.shards || vars.MONTOK_SHARDS || '25' }}

jobs:
  plan:
    if: ${{ inputs.repo || vars.MONTOK_REPO }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      id-token: write
    outputs:
      shards: ${{ steps.plan.outputs.shards }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install montok
        run: python -m pip install -- "$MONTOK"
      - name: Check the recipe and the credentials, and list the shards
        id: plan
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          HF_OIDC_RESOURCE: ${{ !secrets.HF_TOKEN && format('datasets/{0}', env.REPO) || '' }}
        run: |
          : "${TAG:?Give the input tag, or run this on a release.}"
          shards=$(montok shards --count="$SHARDS" --repo="$REPO" -- "$RECIPE")
          echo "shards=$shards" >> "$GITHUB_OUTPUT"

  build:
    needs: plan
    runs-on: ${{ inputs.runner || vars.MONTOK_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 360
    permissions:
      contents: read
      id-token: write
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - uses: actions/checkout@v7
        with:
          lfs: true # A corpus may be kept in Git LFS.
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install montok
        run: python -m pip install -- "$MONTOK"
      - name: Take back what an earlier attempt built
        if: ${{ github.run_attempt != '1' }}
        continue-on-error: true # There is none unless that attempt failed to publish.
        uses: actions/download-artifact@v8
        with:
          name: shard-${{ strategy.job-index }}
          path: ${{ runner.temp }}/suite
      - name: Build
        id: build
        env:
          SHARD: ${{ matrix.shard }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: montok build --shard="$SHARD" --out="$RUNNER_TEMP/suite" -- "$RECIPE"
      - name: Publish
        id: publish
        # One language's failure must not cost the others of its shard.
        if: ${{ !cancelled() && steps.build.outcome != 'skipped' }}
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          HF_OIDC_RESOURCE: ${{ !secrets.HF_TOKEN && format('datasets/{0}', env.REPO) || '' }}
        run: montok publish --repo="$REPO" "$RUNNER_TEMP/suite"
      - name: Keep the shard for the next attempt
        if: ${{ !cancelled() && steps.publish.outcome == 'failure' }}
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ strategy.job-index }}
          path: ${{ runner.temp }}/suite
          overwrite: true
          retention-days: 14

  tag:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Install montok
        run: python -m pip install -- "$MONTOK"
      - name: Check that the suite is complete and valid, tag it, and load from the tag
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          HF_OIDC_RESOURCE: ${{ !secrets.HF_TOKEN && format('datasets/{0}', env.REPO) || '' }}
        run: |
          montok tag --repo="$REPO" --tag="$TAG" -- "$RECIPE"
          python - <<'PYTHON'
          import os

          import montok

          place = {"repo": os.environ["REPO"], "revision": os.environ["TAG"]}
          for name in {name.type: name for name in montok.available(**place)}.values():
              print(f"Loaded {name}: {montok.load(name, **place).get_vocab_size()} entries")
          PYTHON
