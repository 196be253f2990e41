# Opens or updates one pull request for each dependency that has a safe newer release. See docs/ci.md.
#
# The job that runs an upstream's code cannot write, and the job that writes runs nothing but git and gh.
name: Bump pins

on:
  workflow_call:
    inputs:
      tool:
        description: Where gpuvendor comes from, as pip takes it
        type: string
        required: true
      runner:
        description: The label of the runners that judge, which need compilers and any GPU that the gates use
        type: string
        required: true
      cpu-runner:
        description: The label of the runners that list and propose; not one that judges, as these can write
        type: string
        default: ubuntu-24.04
      timeout-minutes:
        description: How long a job that builds or checks may take; GitHub's own runners allow at most 360
        type: number
        default: 360
    secrets:
      token:
        description: Pushes and opens pull requests in place of GITHUB_TOKEN, so that their checks need no approval
        required: false

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  CI_BOT: 41898282+github-actions[bot]@users.noreply.github.com

jobs:
  list:
    runs-on: ${{ inputs.cpu-runner }}
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - &checkout
        uses: actions/checkout@v6
        with:
          persist-credentials: false
          fetch-depth: 0 # where a pin is stated twice, history tells which place moved last
      # setup-python has builds for few systems but GitHub's own, so elsewhere it is the second choice.
      - &own-python
        name: Look for a Python on the runner
        id: python
        if: runner.environment != 'github-hosted'
        run: |
          if python3 -c 'import pip, sys; sys.exit(sys.version_info < (3, 11))'; then
            echo found=true >>"$GITHUB_OUTPUT"
          fi
      - &python
        if: steps.python.outputs.found != 'true'
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - &install
        name: Install gpuvendor
        env:
          CI_TOOL: ${{ inputs.tool }}
        run: |
          python3 -m venv --without-pip "$RUNNER_TEMP/tool"
          python3 -m pip wheel --quiet --no-deps --wheel-dir "$RUNNER_TEMP/wheel" "$CI_TOOL"
          python3 -m pip --python "$RUNNER_TEMP/tool" install --quiet "$(echo "$RUNNER_TEMP"/wheel/*.whl)[conda]"
      - name: List what is outdated
        id: list
        # A dependency whose upstream fails is listed too, to fail in a job of its own.
        run: |
          found=$("$RUNNER_TEMP/tool/bin/gpuvendor" outdated --json) || [ -n "$found" ]
          names=$(jq -c '.dependencies | map(select(.newest or .error)
            | if .group then "group@" + .group else .name end) | unique' <<<"$found")
          echo "names=$names" >>"$GITHUB_OUTPUT"

  judge:
    needs: list
    if: needs.list.outputs.names != '[]'
    strategy: &each
      fail-fast: false
      matrix:
        name: ${{ fromJSON(needs.list.outputs.names) }}
    runs-on: ${{ inputs.runner }}
    timeout-minutes: ${{ inputs.timeout-minutes }}
    steps:
      - *checkout
      - *own-python
      - *python
      - *install
      - name: Commit the newest safe release
        env:
          CI_NAME: ${{ matrix.name }}
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "$CI_BOT"
          mkdir "$RUNNER_TEMP/bump"
          code=0
          what=(-- "$CI_NAME")
          [[ $CI_NAME != group@* ]] || what=("--group=${CI_NAME#group@}")
          "$RUNNER_TEMP/tool/bin/gpuvendor" bump --newest-safe --commit --report "$RUNNER_TEMP/bump/report.md" \
            "${what[@]}" || code=$?
          case $code in
            0 | 1) ;;
            3) echo "::warning::A bump is inconclusive; see this job's summary." ;;
            *) exit "$code" ;;
          esac
          cat "$RUNNER_TEMP/bump/report.md" >>"$GITHUB_STEP_SUMMARY"
          if [ "$(git rev-parse HEAD)" != "$GITHUB_SHA" ]; then
            git bundle create --quiet "$RUNNER_TEMP/bump/commit.bundle" "$GITHUB_SHA..HEAD"
          fi
      - uses: actions/upload-artifact@v6
        with:
          name: gpuvendor-bump-${{ matrix.name }}
          path: ${{ runner.temp }}/bump
          overwrite: true

  propose:
    needs: [list, judge]
    if: ${{ !cancelled() && needs.list.result == 'success' && needs.list.outputs.names != '[]' }}
    permissions:
      contents: write
      pull-requests: write
    strategy: *each
    runs-on: ${{ inputs.cpu-runner }}
    steps:
      - uses: actions/checkout@v6
        with:
          token: ${{ secrets.token || github.token }}
      - uses: actions/download-artifact@v7
        with:
          name: gpuvendor-bump-${{ matrix.name }}
          path: ${{ runner.temp }}/bump
      - name: Open or update the pull request
        env:
          CI_BRANCH: gpuvendor/${{ matrix.name }}
          GH_TOKEN: ${{ secrets.token || github.token }}
        run: |
          [ -f "$RUNNER_TEMP/bump/commit.bundle" ] || exit 0
          git fetch --quiet --no-recurse-submodules "$RUNNER_TEMP/bump/commit.bundle" HEAD
          new=$(git rev-parse FETCH_HEAD)
          old=$(git ls-remote origin "refs/heads/$CI_BRANCH" | cut -f1)
          if [ -n "$old" ]; then
            git fetch --quiet --no-recurse-submodules origin "$old"
            if [ "$(git log -1 --format='%ae %ce' "$old")" != "$CI_BOT $CI_BOT" ]; then
              echo "::warning::$CI_BRANCH has someone's own commit, and is left as it is."
              exit 0
            fi
          fi
          # A push of the same files would only run the pull request's checks again.
          if [ -z "$old" ] || ! git diff --quiet "$old" "$new"; then
            git push --quiet --force-with-lease="$CI_BRANCH:$old" origin "$new:refs/heads/$CI_BRANCH"
          fi
          text=(--title "$(git log -1 --format=%s "$new")" --body-file "$RUNNER_TEMP/bump/report.md")
          # A fork may have a branch of the same name.
          number=$(gh pr list --head "$CI_BRANCH" --state open --json number,isCrossRepository |
            jq 'map(select(.isCrossRepository | not))[0].number // empty')
          if [ -n "$number" ]; then
            gh pr edit "$number" "${text[@]}"
          else
            gh pr create --head "$CI_BRANCH" --base "$GITHUB_REF_NAME" "${text[@]}"
          fi
