# Shows the plan on each pull request, and applies what is merged.
#
# Variables: WINDLASS_REPOSITORY (its URL) and WINDLASS_VERSION (such as 0.1.0).
# Secrets: PLAN_KUBECONFIG, which may only read; and APPLY_KUBECONFIG, in an environment `production` that only main may use.
name: Deploy

on:
  pull_request:
    branches: [main]
  push:
    branches: [main]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  plan:
    # Pull requests from forks and from Dependabot get no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository && github.actor != 'dependabot[bot]'
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pull-requests: write
    concurrency:
      group: plan-${{ github.event.number }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false

      - &install
        name: Install Windlass
        env:
          REPOSITORY: ${{ vars.WINDLASS_REPOSITORY }}
          VERSION: ${{ vars.WINDLASS_VERSION }}
        run: |
          mkdir "$RUNNER_TEMP/windlass"
          cd "$RUNNER_TEMP/windlass"
          archive=windlass-$VERSION-x86_64-unknown-linux-gnu.tar.gz
          url=$REPOSITORY/releases/download/v$VERSION/$archive
          curl -fsSL --retry 3 -O "$url" -O "$url.sha256"
          sha256sum --check "$archive.sha256"
          tar -xzf "$archive" --strip-components=1
          echo "$PWD/bin" >>"$GITHUB_PATH"

      - name: Write the kubeconfig
        env:
          CONTENT: ${{ secrets.PLAN_KUBECONFIG }}
        run: &kubeconfig |
          umask 077
          printf '%s\n' "${CONTENT:?the secret is not set}" >"$RUNNER_TEMP/kubeconfig"
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"

      - name: Plan
        id: plan
        run: |
          status=0
          windlass plan -o markdown >"$RUNNER_TEMP/plan.md" 2>"$RUNNER_TEMP/problems" || status=$?
          cat "$RUNNER_TEMP/problems" >&2
          {
            echo '<!-- windlass plan -->'
            if ((status != 0)); then
              printf '### The plan was refused\n\n'
              # Indented, it is a code block that no text can close.
              tr -d '\r' <"$RUNNER_TEMP/problems" | sed 's/^/    /' >"$RUNNER_TEMP/block"
              head -c 4000 "$RUNNER_TEMP/block"
              printf '\n\n'
            fi
            cat "$RUNNER_TEMP/plan.md"
          } | tee -a "$GITHUB_STEP_SUMMARY" >"$RUNNER_TEMP/comment.md"
          exit "$status"

      - name: Post the comment, or update it
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          issues=repos/$GITHUB_REPOSITORY/issues
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- windlass plan -->"))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [[ -n $id ]]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$RUNNER_TEMP/comment.md"
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field "body=@$RUNNER_TEMP/comment.md"
          fi

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    environment: production
    # One at a time, and none is cut short.
    concurrency:
      group: apply
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
          # The branch as it is now, so that a late or repeated run cannot bring an old commit back.
          ref: main

      - *install

      - name: Write the kubeconfig
        env:
          CONTENT: ${{ secrets.APPLY_KUBECONFIG }}
        run: *kubeconfig

      - name: Apply
        run: |
          status=0
          windlass apply --yes || status=$?
          case $status in
            3)
              echo '::notice::A canary or a stage waits for approval. Run "windlass promote APP", then this job again.'
              exit 0
              ;;
            4) echo '::error::A canary failed and was withdrawn. The earlier revision serves all traffic.' ;;
          esac
          exit "$status"
