<% define "review" %>          proposed=$(git rev-parse HEAD)
          git checkout -q --detach "origin/$TARGET"
          git -c user.name=ci -c user.email=ci@example.com merge -q <% . %> --no-edit --no-gpg-sign "$proposed"

          # The keys are those of the target branch, so no change can vouch for itself.
          status=0
          nodeseal verify --keys-path .nodeseal/keys --since "origin/$TARGET" --threshold "$THRESHOLD" || status=$?

          # For node counts, commit "kubectl get nodes -o json" as nodes/CLUSTER.json.
          # To stop changes that reboot, add --fail-on reboot.
          plan=$(mktemp)
          if [ -d nodes ]; then set -- --nodes nodes; else set --; fi
          nodeseal plan --base "origin/$TARGET" -o markdown "$@" >"$plan" || status=$?
          [ -s "$plan" ] || printf 'There is no plan for %s; see the log.\n\n<!-- nodeseal-plan -->\n' "$proposed" >"$plan"<% end %>
