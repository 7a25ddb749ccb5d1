# Checks a merge request's signatures, and posts what it would do to the nodes.
# Turn on "Pipelines must succeed". For the comment, put a project access token with the role
# Reporter and the scope api in the masked CI/CD variable NODESEAL_TOKEN.
nodeseal:
  image: golang:1.26
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  interruptible: true
  variables:
    NODESEAL_VERSION: <% .Version %>
    # As verify.threshold in the clusters' GitSources.
    THRESHOLD: "1"
    GIT_DEPTH: "0"
  before_script:
    - apt-get update -qq && apt-get install -qqy jq
    - go install "github.com/nodeseal/nodeseal/cmd/nodeseal@$NODESEAL_VERSION"
  script:
    - |
          TARGET=$CI_MERGE_REQUEST_TARGET_BRANCH_NAME
          git fetch -q origin "+refs/heads/$TARGET:refs/remotes/origin/$TARGET" '+refs/merge-requests/*/head:refs/merge-requests/*/head'
          # A merged-results pipeline checks out a merge of its own.
          git checkout -q --detach "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-HEAD}"
<% template "review" "--no-ff" %>
          cat "$plan"

          api() { curl -fsS -H @<(echo "PRIVATE-TOKEN: $NODESEAL_TOKEN") -H 'Content-Type: application/json' "$@"; }
          post() {
            notes=$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes
            me=$(api "$CI_API_V4_URL/user" | jq -e .id) || return
            old=$(api "$notes?per_page=100&sort=asc" |
              jq --argjson me "$me" '[.[] | select(.author.id == $me and (.body | contains("<!-- nodeseal-plan -->")))][0].id // empty') || return
            if [ -n "$old" ]; then set -- -X PUT "$notes/$old"; else set -- "$notes"; fi
            jq -Rs '{body: .}' "$plan" | api --data-binary @- "$@" >/dev/null
          }
          { [ -n "${NODESEAL_TOKEN:-}" ] && post; } || echo "The plan could not be posted; is NODESEAL_TOKEN set?"
          exit "$status"
