# Checks a pull request's signatures, and posts what it would do to the nodes.
# Make "review" a required check.
name: nodeseal
on: [pull_request, merge_group]
permissions:
  contents: read
  pull-requests: write
concurrency:
  group: nodeseal-${{ github.event.pull_request.number || github.ref }}
  cancel-in-progress: true
jobs:
  review:
    runs-on: ubuntu-latest
    env:
      NODESEAL_VERSION: <% .Version %>
      # As verify.threshold in the clusters' GitSources.
      THRESHOLD: 1
      TARGET: ${{ github.base_ref || github.event.merge_group.base_ref }}
      NUMBER: ${{ github.event.pull_request.number }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha || github.sha }}
          fetch-depth: 0
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - name: Install Nodeseal
        run: go install "github.com/nodeseal/nodeseal/cmd/nodeseal@$NODESEAL_VERSION"
      - name: Verify and plan
        shell: bash
        env:
          TOKEN: ${{ github.token }}
        run: |
          TARGET=${TARGET#refs/heads/}
          git fetch -q origin "+refs/heads/$TARGET:refs/remotes/origin/$TARGET" '+refs/pull/*/head:refs/pull/*/head'
          # A merge queue has made the merge already, and has no pull request to comment on.
          if [ -n "$NUMBER" ]; then how=--no-ff; else how=--ff; fi
<% template "review" `"$how"` %>
          cat "$plan" >>"$GITHUB_STEP_SUMMARY"

          api() { curl -fsS -H @<(echo "Authorization: Bearer $TOKEN") -H 'Content-Type: application/json' "$@"; }
          post() {
            issues=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues
            old=$(api "$issues/$NUMBER/comments?per_page=100" |
              jq '[.[] | select(.user.type == "Bot" and (.body | contains("<!-- nodeseal-plan -->")))][0].id // empty') || return
            if [ -n "$old" ]; then set -- -X PATCH "$issues/comments/$old"; else set -- "$issues/$NUMBER/comments"; fi
            jq -Rs '{body: .}' "$plan" | api --data-binary @- "$@" >/dev/null
          }
          [ -z "$NUMBER" ] || post || echo "::warning::The plan could not be posted, as is usual from a fork. It is in this run's summary."
          exit "$status"
